//! `infra/package.py`. A small program stands in for each function, since only its ELF header matters here.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use tempfile::TempDir;
use tidemark_tests::process::binary;
use tidemark_tests::world::Finished;

use super::tools::{in_checkout, python};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The programs are this machine's, which may be newer than Lambda.
const ANY_GLIBC: &str = "--max-glibc=9";
const MACHINE: std::ops::Range<usize> = 18..20;

fn package(binaries: &Path, out: &Path, options: &[&str]) -> Finished {
    let mut command = python();
    command.arg(in_checkout("infra/package.py")).arg("--binaries").arg(binaries).arg("--out").arg(out);
    Finished::of(command.args(options))
}

/// A debug build is larger than a release. With no names, it takes every function.
pub(super) fn package_debug_builds(out: &Path, functions: &[&str]) {
    let options = [functions, &["--max-megabytes=50", ANY_GLIBC]].concat();
    package(binary("tidemark").parent().unwrap(), out, &options).assert_status(0);
}

fn program(machine: u16) -> Vec<u8> {
    let mut program = fs::read("/bin/sh").unwrap();
    program[MACHINE].copy_from_slice(&machine.to_le_bytes());
    program
}

fn binaries(monitor: &[u8]) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("tidemark-http"), program(62)).unwrap();
    fs::write(folder.path().join("tidemark-monitor"), monitor).unwrap();
    folder
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_zip_holds_one_executable_bootstrap_and_depends_only_on_the_binary() {
    let zips = [SystemTime::now(), SystemTime::UNIX_EPOCH].map(|modified| {
        let folder = binaries(&program(62));
        fs::File::open(folder.path().join("tidemark-monitor")).unwrap().set_modified(modified).unwrap();
        package(folder.path(), folder.path(), &["tidemark-monitor", ANY_GLIBC]).assert_status(0);
        fs::read(folder.path().join(format!("tidemark-monitor-{VERSION}-x86_64.zip"))).unwrap()
    });

    assert!(zips[0] == zips[1]);
    // The directory's only entry, which the 22 bytes of its end follow.
    let entry = &zips[0][zips[0].len() - 22 - 46 - "bootstrap".len()..];
    assert!(entry.starts_with(b"PK\x01\x02") && entry[46..].starts_with(b"bootstrap"));
    assert_eq!(entry[12..16], [0, 0, 0x21, 0], "the time is not the start of 1980");
    assert_eq!(entry[40..42], 0o100_755_u16.to_le_bytes());
}

#[test]
fn a_zip_is_named_by_version_and_architecture_and_replaces_the_last() {
    let (folder, out) = (binaries(&program(183)), TempDir::new().unwrap());
    for earlier in ["tidemark-monitor-0.0.1-arm64.zip", "tidemark-monitor-0.0.1-x86_64.zip"] {
        fs::write(out.path().join(earlier), "").unwrap();
    }

    package(folder.path(), out.path(), &["tidemark-http", "tidemark-monitor", ANY_GLIBC]).assert_status(0);

    let new = |function, architecture| format!("tidemark-{function}-{VERSION}-{architecture}.zip");
    let other_architecture = "tidemark-monitor-0.0.1-x86_64.zip".to_owned();
    assert_eq!(names(out.path()), [new("http", "x86_64"), other_architecture, new("monitor", "arm64")]);
}

#[test]
fn the_audit_may_be_larger_by_half() {
    let (folder, options) = (TempDir::new().unwrap(), ["tidemark-audit", "--max-megabytes=4", ANY_GLIBC]);
    for (bytes, status) in [(4_000_000, 0), (6_000_000, 1)] {
        let audit = Vec::from_iter(program(62).into_iter().chain((0..bytes).map(|_| fastrand::u8(..))));
        fs::write(folder.path().join("tidemark-audit"), audit).unwrap();

        package(folder.path(), folder.path(), &options).assert_status(status);
    }
}

#[test]
fn a_binary_that_lambda_cannot_run_is_refused_and_nothing_is_written() {
    let mut too_new = program(62);
    let versions: Vec<_> = (0..too_new.len()).filter(|at| too_new[*at..].starts_with(b"GLIBC_2.")).collect();
    versions.into_iter().for_each(|at| too_new[at + "GLIBC_".len()] = b'3');
    let too_large = program(62).into_iter().chain((0..10_000_000).map(|_| fastrand::u8(..))).collect();

    for (monitor, options, words) in [
        (too_new, &["tidemark-monitor"][..], "the runtime has glibc 2.34; build on Debian 12"),
        (too_large, &["tidemark-http", "tidemark-monitor", ANY_GLIBC], "the limit is 10"),
        (b"#!/bin/sh".to_vec(), &["tidemark-http", "tidemark-monitor", ANY_GLIBC], "not a Linux program"),
        (program(62), &[ANY_GLIBC], "tidemark-apexlog"),
    ] {
        let folder = binaries(&monitor);
        let out = folder.path().join("dist");

        let refusal = package(folder.path(), &out, options).assert_status(1).stderr;

        assert!(refusal.contains(words), "{refusal}");
        assert!(names(&out).is_empty());
    }
}
