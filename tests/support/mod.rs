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

/// A child process that runs only the current test.
#[allow(dead_code)]
pub fn this_test() -> anyhow::Result<std::process::Command> {
    let mut child = std::process::Command::new(std::env::current_exe()?);
    child.arg(std::thread::current().name().unwrap_or_default());
    child.args(["--exact", "--include-ignored", "--test-threads=2"]);
    Ok(child)
}

/// Runs a command from [`this_test`], and fails as its test does.
#[allow(dead_code)]
pub fn passes(child: &mut std::process::Command) -> anyhow::Result<()> {
    let output = child.output()?;
    let report = String::from_utf8_lossy(&output.stdout);
    anyhow::ensure!(output.status.success() && report.contains(" 1 passed"), "{report}");
    Ok(())
}

/// Runs `test` in a process where the variable `switch` is 1: this one, or else a child.
#[allow(dead_code)]
pub fn with_switch(switch: &str, test: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
    if std::env::var(switch).is_ok_and(|value| value == "1") {
        return test();
    }
    passes(this_test()?.env(switch, "1"))
}

/// Runs `test` where Candle keeps the graph of its backward passes.
#[allow(dead_code)]
pub fn with_second_derivatives(test: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
    with_switch("CANDLE_GRAD_DO_NOT_DETACH", test)
}
