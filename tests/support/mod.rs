//! What the test suites share.

/// Makes each function of a device a test on the CPU, and on CUDA one that runs with `--ignored`.
macro_rules! on_every_device {
    ($($test:ident),* $(,)?) => {
        mod cpu {
            $(#[test] fn $test() -> anyhow::Result<()> { super::$test(&candle_core::Device::Cpu) })*
        }
        mod cuda {
            $(#[test] #[ignore = "needs a GPU and the `cuda` feature"]
            fn $test() -> anyhow::Result<()> { super::$test(&candle_core::Device::new_cuda(0)?) })*
        }
    };
}

/// Runs `test` in a process where Candle keeps the graph of its backward passes: this one, or else
/// a child that runs only the current test.
#[allow(dead_code)]
pub fn with_second_derivatives(test: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
    const SWITCH: &str = "CANDLE_GRAD_DO_NOT_DETACH";
    if std::env::var(SWITCH).is_ok_and(|value| value == "1") {
        return test();
    }
    let thread = std::thread::current();
    let arguments =
        [thread.name().unwrap_or_default(), "--exact", "--include-ignored", "--test-threads=2"];
    let child = std::process::Command::new(std::env::current_exe()?)
        .args(arguments)
        .env(SWITCH, "1")
        .output()?;
    let report = String::from_utf8_lossy(&child.stdout);
    anyhow::ensure!(child.status.success() && report.contains(" 1 passed"), "{report}");
    Ok(())
}
