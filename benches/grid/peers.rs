//! Peers in other languages, each a process that stays up and times cases on request.
//!
//! A peer reads `op dtype size batch` and answers with one line of `label=microseconds` pairs, which
//! is empty if it lacks the operation. Its first line, `ready`, says that it has loaded its library.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use candle_core::Device;

use crate::case::Case;

/// How a peer's source becomes a process.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    /// Run by `$PYTHON` or `python3`, with the peer's name and `cpu` or `cuda`.
    Python,
    /// Built by `nvcc`, against this library. For the GPU only.
    Cuda(&'static str),
    /// Built by `c++` against the MKL in `$MKLROOT`. For the CPU only.
    Mkl,
}

pub struct Program {
    /// What `--peers` calls it.
    pub name: &'static str,
    pub file: &'static str,
    pub source: &'static str,
    pub language: Language,
}

pub const CUBLAS: Program = Program {
    name: "cublas",
    file: "dense_cublas.cu",
    source: include_str!("../peers/dense_cublas.cu"),
    language: Language::Cuda("cublas"),
};

pub const CUSPARSE: Program = Program {
    name: "cusparse",
    file: "tridiagonal_cusparse.cu",
    source: include_str!("../peers/tridiagonal_cusparse.cu"),
    language: Language::Cuda("cusparse"),
};

/// What the programs share.
const SHARED: [(&str, &str); 3] = [
    ("sparse.h", include_str!("../peers/sparse.h")),
    ("serve.py", include_str!("../peers/serve.py")),
    ("serve.h", include_str!("../peers/serve.h")),
];

struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Process {
    fn start(program: &Program, folder: &Path, gpu: bool) -> Result<Self> {
        let source = folder.join(program.file);
        std::fs::write(&source, program.source)?;
        let binary = source.with_extension("");
        let build = |compiler: &str, options: &[String]| {
            let output = Command::new(compiler)
                .args(["-O2", "-std=c++17", "-o"])
                .args([&binary, &source])
                .args(options)
                .output();
            let output = output.with_context(|| format!("no {compiler}"))?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(Command::new(&binary))
        };
        let mut command = match program.language {
            Language::Python => {
                let mut command =
                    Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()));
                command.arg(&source).args([program.name, if gpu { "cuda" } else { "cpu" }]);
                command
            }
            Language::Cuda(library) => {
                build("nvcc", &["-arch=native".into(), format!("-l{library}")])?
            }
            Language::Mkl => {
                let root = std::env::var("MKLROOT").context("MKLROOT is not set")?;
                let options = format!(
                    "-I{root}/include\n-L{root}/lib\n-Wl,-rpath,{root}/lib\n-lmkl_rt\n-fopenmp"
                );
                build("c++", &options.lines().map(str::to_owned).collect::<Vec<_>>())?
            }
        };
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().context("no pipe")?);
        let mut process = Self { child, answers };
        process.answer()?;
        Ok(process)
    }

    fn answer(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.answers.read_line(&mut line)? > 0, "its process ended");
        Ok(line)
    }

    fn time(&mut self, case: &Case) -> Result<Vec<(String, f64)>> {
        writeln!(self.child.stdin.as_mut().context("no pipe")?, "{}", case.request())?;
        let pair = |pair: &str| {
            pair.split_once('=')
                .and_then(|(label, time)| Some((label.to_owned(), time.parse().ok()?)))
        };
        self.answer()?
            .split_whitespace()
            .map(|text| pair(text).with_context(|| format!("it answered {text:?}")))
            .collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.child.wait();
    }
}

pub struct Peers {
    gpu: bool,
    wanted: Vec<String>,
    /// `None` for a program that did not start.
    started: HashMap<(&'static str, &'static str), Option<Process>>,
    folder: tempfile::TempDir,
}

impl Peers {
    pub fn new(device: &Device, wanted: Vec<String>) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        for (file, source) in SHARED {
            std::fs::write(folder.path().join(file), source)?;
        }
        Ok(Self { gpu: device.is_cuda(), wanted, started: HashMap::new(), folder })
    }

    pub fn wants(&self, name: &str) -> bool {
        self.wanted.is_empty() || self.wanted.iter().any(|wanted| wanted == name)
    }

    pub fn time(&mut self, case: &Case) -> Result<Vec<(String, f64)>> {
        let mut times = Vec::new();
        for program in case.peers {
            let suits = program.language == Language::Python
                || (program.language == Language::Mkl) != self.gpu;
            if !suits || !self.wants(program.name) {
                continue;
            }
            let process = self.started.entry((program.name, program.file)).or_insert_with(|| {
                let process = Process::start(program, self.folder.path(), self.gpu);
                process.inspect_err(|error| eprintln!("skipping {}: {error:#}", program.name)).ok()
            });
            if let Some(process) = process {
                let answer =
                    process.time(case).with_context(|| format!("peer {}", program.name))?;
                if !self.gpu && !answer.is_empty() {
                    // OpenMP's threads spin for 200 ms before they leave the cores to the next one.
                    std::thread::sleep(std::time::Duration::from_millis(220));
                }
                times.extend(answer);
            }
        }
        Ok(times)
    }
}
