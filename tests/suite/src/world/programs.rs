//! The real binaries, run in a [`World`].

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::World;
use crate::emulator::Emulator;
use crate::process;

/// What a program left behind.
#[derive(Debug)]
pub struct Finished {
    /// `None` after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Runs `command` to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn assert_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "stdout: {:.2000}\nstderr: {:.2000}", self.stdout, self.stderr);
        self
    }

    /// Standard output, each line of which must be JSON.
    pub fn json_lines(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in the line {line:.300}"));
        self.stdout.lines().map(parse).collect()
    }
}

impl World {
    /// `tidemark`, in a folder whose `tidemark.yaml` is the config as it now stands.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.write("tidemark.yaml", self.config_text());
        let mut command = process::command("tidemark");
        command.current_dir(self.folder()).args(arguments);
        command
    }

    /// Runs [`Self::command`] to its end.
    pub fn cli(&self, arguments: &[&str]) -> Finished {
        Finished::of(&mut self.command(arguments))
    }

    /// A function's binary under the Lambda emulator, with the config as it now stands.
    pub fn deploy(&self, function: &str, timeout_seconds: u64) -> Emulator {
        let config = self.write("tidemark.yaml", self.config_text());
        let environment = [("TIDEMARK_CONFIG", config.to_str().expect("a UTF-8 path"))];
        Emulator::start(process::binary(function), &environment, timeout_seconds)
    }
}

/// Waits, in real time, for something that another process does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
