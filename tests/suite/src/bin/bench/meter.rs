//! What a process costs, as the kernel reports it at exit.

use std::env;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tidemark_tests::process::isolated;
use wait4::Wait4;

use crate::Result;

pub(crate) const ROLE: &str = "--meter";
/// If the program fails.
const LINES_SHOWN: u64 = 50;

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
    measure_printing(program, args).map(|(cost, _)| cost)
}

/// The same, and how many lines it has printed.
pub(crate) fn measure_printing(program: impl AsRef<OsStr>, args: &[&OsStr]) -> Result<(Cost, u64)> {
    let output = isolated(env::current_exe()?).arg(ROLE).arg(program).args(args).output()?;
    if !output.status.success() {
        return Err(format!("a measured process failed:\n{}", String::from_utf8_lossy(&output.stderr).trim()).into());
    }
    let (wall, cpu, peak_rss_bytes, lines) = serde_json::from_slice(&output.stdout)?;
    Ok((Cost { wall, cpu, peak_rss_bytes }, lines))
}

/// The process in between: runs `command` and prints its cost.
pub(crate) fn main(command: &[String]) -> Result<()> {
    let (program, args) = command.split_first().ok_or("no program to measure")?;
    let started = Instant::now();
    let (mut child, mut lines) =
        (Command::new(program).args(args).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?, 0);
    for line in BufReader::new(child.stdout.take().ok_or("no output")?).lines() {
        if lines < LINES_SHOWN {
            eprintln!("{}", line?);
        }
        lines += 1;
    }
    let ended = child.wait4()?;
    let wall = started.elapsed();
    if !ended.status.success() {
        return Err(format!("{program} ended with {}", ended.status).into());
    }
    println!(
        "{}",
        serde_json::to_string(&(wall, ended.rusage.utime + ended.rusage.stime, ended.rusage.maxrss, lines))?
    );
    Ok(())
}
