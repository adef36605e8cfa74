//! What a process costs, as the kernel reports it at exit.

use std::env;
use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tidemark_tests::process::isolated;
use wait4::Wait4;

use crate::Result;

pub(crate) const ROLE: &str = "--meter";

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    pub wall: Duration,
    /// User and system time of all threads.
    pub cpu: Duration,
    pub peak_rss_bytes: u64,
}

/// Runs a program to its end, and fails if it does.
///
/// A child's peak RSS starts from its parent's, and this process holds whole files. So a fresh, small one starts it.
pub(crate) fn measure(program: impl AsRef<OsStr>, args: &[&OsStr]) -> Result<Cost> {
    let output = isolated(env::current_exe()?).arg(ROLE).arg(program).args(args).output()?;
    if !output.status.success() {
        return Err(format!("a measured process failed:\n{}", String::from_utf8_lossy(&output.stderr).trim()).into());
    }
    let (wall, cpu, peak_rss_bytes) = serde_json::from_slice(&output.stdout)?;
    Ok(Cost { wall, cpu, peak_rss_bytes })
}

/// The process in between: runs `command` and prints its cost.
pub(crate) fn main(command: &[String]) -> Result<()> {
    let (program, args) = command.split_first().ok_or("no program to measure")?;
    let started = Instant::now();
    let ended = Command::new(program).args(args).stdin(Stdio::null()).stdout(std::io::stderr()).spawn()?.wait4()?;
    let wall = started.elapsed();
    if !ended.status.success() {
        return Err(format!("{program} ended with {}", ended.status).into());
    }
    println!("{}", serde_json::to_string(&(wall, ended.rusage.utime + ended.rusage.stime, ended.rusage.maxrss))?);
    Ok(())
}
