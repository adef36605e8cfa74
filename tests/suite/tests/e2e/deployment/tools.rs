//! The programs that only these tests need, each installed when a test first asks for it.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tidemark_tests::aws::Aws;
use tidemark_tests::process::{ChildGuard, isolated};
use tidemark_tests::world::Finished;

pub(crate) fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The tool's folder in the cache.
pub(crate) fn installed(tool: &str) -> PathBuf {
    Finished::of(Command::new(in_checkout("tests/tools/install")).arg(tool)).assert_status(0).stdout.trim().into()
}

pub(crate) fn python() -> Command {
    isolated(installed("moto").join("bin/python"))
}

/// A moto for one test. An apply would hold the shared one for longer than other tests' deadlines allow.
pub(crate) struct Moto {
    pub aws: Aws,
    _process: ChildGuard,
}

impl Moto {
    pub(crate) fn start() -> Self {
        let script = in_checkout("tests/tools/serve_moto.py");
        let (mut python, emulator) = (python(), installed("emulator").join("aws-lambda-rie"));
        let mut process = ChildGuard::spawn(
            python.arg(script).env("TIDEMARK_TEST_EMULATOR", emulator).stdin(Stdio::piped()).stdout(Stdio::piped()),
        );
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().expect("moto's address").unwrap();
        Self { aws: Aws::on_port(url.rsplit(':').next().unwrap().parse().unwrap()), _process: process }
    }
}
