//! Runs a function's real binary under AWS's Runtime Interface Emulator.

use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use parking_lot::Mutex;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::blocking;
use crate::process::{self, ChildGuard};

const START_ATTEMPTS: usize = 5;

/// Generous, because the tests share few cores.
const PATIENCE: Duration = Duration::from_secs(30);

/// One Lambda environment. As in Lambda, the function starts at the first invocation, stays warm, and starts anew
/// after a crash or a timeout. Every call blocks, so the servers that the function calls must run on other threads.
#[derive(Debug)]
pub struct Emulator {
    process: ChildGuard,
    log: NamedTempFile,
    port: u16,
    timeout: Duration,
    /// An environment takes one invocation at a time.
    turn: Mutex<()>,
}

impl Emulator {
    /// The function gets `environment` on top of that of [`process::command`].
    pub fn start(binary: impl AsRef<Path>, environment: &[(&str, &str)], timeout_seconds: u64) -> Self {
        let binary = binary.as_ref();
        assert!(binary.is_file(), "there is no function binary at {}", binary.display());
        let program = env::var_os("TIDEMARK_TEST_EMULATOR")
            .expect("TIDEMARK_TEST_EMULATOR is missing: run the tests with tests/run");

        let mut logs = String::new();
        for _ in 0..START_ATTEMPTS {
            let ports @ [port, runtime_port] = free_ports();
            let log = NamedTempFile::new().expect("a log file");
            let output = || log.as_file().try_clone().expect("a handle on the log file");
            let process = ChildGuard::spawn(
                process::isolated(&program)
                    // Without both addresses it listens on every interface.
                    .args(["--runtime-interface-emulator-address", &format!("127.0.0.1:{port}")])
                    .args(["--runtime-api-address", &format!("127.0.0.1:{runtime_port}")])
                    .arg(binary)
                    .envs(environment.iter().copied())
                    .env("AWS_LAMBDA_FUNCTION_TIMEOUT", timeout_seconds.to_string())
                    .stdin(Stdio::null())
                    .stdout(output())
                    .stderr(output()),
            );
            let pid = process.id();
            let timeout = Duration::from_secs(timeout_seconds);
            let emulator = Self { process, log, port, timeout, turn: Mutex::new(()) };

            // It exits when another process has taken a port in the meantime.
            let listening = || ports.iter().all(|&port| process::listens_on(pid, port));
            let settled = eventually(|| listening() || !process::is_alive(pid));
            assert!(settled, "the emulator does not listen:\n{}", emulator.logs());
            if process::is_alive(pid) {
                return emulator;
            }
            logs = emulator.logs();
        }
        panic!("the emulator exited at each of {START_ATTEMPTS} starts:\n{logs}");
    }

    /// The reply's body, which is also where errors and timeouts show. One that is not JSON becomes a JSON string.
    pub fn invoke(&self, event: Value) -> Value {
        let _turn = self.turn.lock();
        let url = format!("http://127.0.0.1:{}/2015-03-31/functions/function/invocations", self.port);
        let request = blocking::CLIENT.post(url).timeout(self.timeout + PATIENCE).body(event.to_string());
        let (.., body) = blocking::send(request)
            .unwrap_or_else(|error| panic!("the emulator did not answer: {error:?}\n{}", self.logs()));
        serde_json::from_slice(&body).unwrap_or_else(|_| Value::String(String::from_utf8_lossy(&body).into_owned()))
    }

    /// All that the emulator and the function have printed so far.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).expect("the emulator's log")).into_owned()
    }

    /// `None` before the first invocation, and from a crash or a timeout until the next one.
    pub fn function_pid(&self) -> Option<u32> {
        process::live_children(self.process.id()).pop()
    }

    /// Sends SIGKILL to the function and waits until it is dead. Another thread may be inside [`Self::invoke`].
    /// That invocation gives `Runtime.ExitError`; if none is under way, the next one does.
    pub fn kill_function(&self) {
        let pid = self.function_pid().unwrap_or_else(|| panic!("the function is not running:\n{}", self.logs()));
        process::signal(pid, "KILL");
        assert!(eventually(|| !process::is_alive(pid)), "the function outlived SIGKILL");
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        // The function would outlive the emulator, which is frozen first so that it cannot start another.
        end_tree(self.process.id());
    }
}

fn end_tree(pid: u32) {
    process::signal(pid, "STOP");
    process::live_children(pid).into_iter().for_each(end_tree);
    process::signal(pid, "KILL");
    eventually(|| !process::is_alive(pid));
}

/// Both are held until both are chosen, so they differ.
fn free_ports() -> [u16; 2] {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free loopback port"));
    listeners.each_ref().map(|listener| listener.local_addr().expect("the listener's address").port())
}

fn eventually(condition: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}
