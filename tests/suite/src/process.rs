//! Starts, watches and ends the processes that tests run.

use std::ffi::OsStr;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use crate::aws::{REGION, loopback_endpoint};

/// Nothing listens here, so a stray AWS call fails at once.
const CLOSED_ENDPOINT: &str = "http://127.0.0.1:1";

/// The unit of CPU time in /proc, which Linux fixes whatever its own timer rate.
const TICK: Duration = Duration::from_millis(10);

/// The path of a workspace binary, built with the same profile as the running one.
pub fn binary(name: &str) -> PathBuf {
    let running = env::current_exe().expect("the running executable's path");
    let mut folder = running.parent().expect("the running executable's folder").to_owned();
    if folder.ends_with("deps") || folder.ends_with("examples") {
        folder.pop();
    }
    let path = folder.join(name);
    assert!(path.is_file(), "{} is not built: use tests/run, or run `cargo build --workspace` first", path.display());
    path
}

/// A workspace binary that inherits no environment and can reach no AWS but moto.
pub fn command(name: &str) -> Command {
    isolated(binary(name))
}

/// As [`command`], for any program.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let endpoint = loopback_endpoint().map_or(CLOSED_ENDPOINT.to_owned(), |url| url.origin().ascii_serialization());
    let mut command = Command::new(program);
    command.env_clear().envs([
        ("AWS_ACCESS_KEY_ID", "testing"),
        ("AWS_SECRET_ACCESS_KEY", "testing"),
        ("AWS_REGION", REGION),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", &endpoint),
    ]);
    command
}

/// A child that is killed and reaped on drop, so that a failed test leaves nothing running.
#[derive(Debug)]
pub struct ChildGuard(Child);

impl ChildGuard {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program())))
    }
}

impl Deref for ChildGuard {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for ChildGuard {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The most memory that a process has had resident; `None` once it has exited.
pub fn peak_rss_bytes(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

/// User and system time of all of a process's threads; `None` once it has been reaped.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    Some(TICK * Stat::read(pid)?.cpu_ticks)
}

pub(crate) fn is_alive(pid: u32) -> bool {
    Stat::read(pid).is_some_and(|stat| stat.alive)
}

pub(crate) fn live_children(parent: u32) -> Vec<u32> {
    numbered_entries("/proc").filter(|&pid| Stat::read(pid).is_some_and(|it| it.alive && it.parent == parent)).collect()
}

/// Whether this very process listens on the port. Connecting could not tell it from one that took the port first.
pub(crate) fn listens_on(pid: u32, port: u16) -> bool {
    const LISTEN: &str = "0A";
    let open: Vec<PathBuf> = numbered_entries(&format!("/proc/{pid}/fd"))
        .filter_map(|descriptor| fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok())
        .collect();
    let sockets = fs::read_to_string(format!("/proc/{pid}/net/tcp")).unwrap_or_default();
    sockets.lines().any(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, _, _, _, _, _, inode, ..] => {
            local.ends_with(&format!(":{port:04X}")) && open.contains(&format!("socket:[{inode}]").into())
        }
        _ => false,
    })
}

/// Goes through the shell, because the standard library signals only its own children.
pub(crate) fn signal(pid: u32, name: &str) -> bool {
    let status = isolated("/bin/sh").args(["-c", &format!("kill -s {name} {pid}")]).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

struct Stat {
    alive: bool,
    parent: u32,
    cpu_ticks: u32,
}

impl Stat {
    fn read(pid: u32) -> Option<Self> {
        let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // The program's name comes before these, in parentheses, and may hold spaces and parentheses itself.
        let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
        let [state, parent, _, _, _, _, _, _, _, _, _, user, system, ..] = fields[..] else { return None };
        Some(Self {
            alive: !matches!(state, "Z" | "X"),
            parent: parent.parse().ok()?,
            cpu_ticks: user.parse::<u32>().ok()? + system.parse::<u32>().ok()?,
        })
    }
}
