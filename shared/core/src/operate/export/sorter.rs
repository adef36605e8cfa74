//! Puts more records in order than memory holds, and lets each through once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};

use snap::read::FrameDecoder;
use snap::write::FrameEncoder;

const IN_MEMORY: usize = 24 << 20;
/// So many files of one size become one of the next. Each takes a handle and 140 kB while it is read.
const MERGED_AT_ONCE: usize = 32;

/// Nanoseconds, and a digest.
type Key = (i128, u128);
type Item = (Key, Vec<u8>);
type Run = Box<dyn Iterator<Item = io::Result<Item>> + Send>;

pub(super) struct Sorter {
    room: usize,
    held: Vec<Item>,
    bytes: usize,
    /// Sorted, each with how many merges it has been through. They have no names, and go when they are closed.
    files: Vec<(u32, File)>,
    failure: Option<io::Error>,
}

impl Default for Sorter {
    fn default() -> Self {
        Self { room: IN_MEMORY, held: Vec::new(), bytes: 0, files: Vec::new(), failure: None }
    }
}

impl Sorter {
    pub(super) fn add(&mut self, key: Key, mut bytes: Vec<u8>) {
        if self.failure.is_some() {
            return;
        }
        bytes.shrink_to_fit();
        self.bytes += bytes.len() + 2 * size_of::<Item>();
        self.held.push((key, bytes));
        if self.bytes > self.room {
            self.failure = self.spill().err();
        }
    }

    pub(super) fn finish(mut self, write: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        let held = self.take_held();
        merge(self.files.into_iter().map(|(_, file)| run_in(file)).chain([held]).collect(), &mut |(_, it)| write(&it))
    }

    fn take_held(&mut self) -> Run {
        self.held.sort_unstable();
        self.bytes = 0;
        Box::new(std::mem::take(&mut self.held).into_iter().map(Ok))
    }

    fn spill(&mut self) -> io::Result<()> {
        let held = self.take_held();
        self.files.push((0, file_of(vec![held])?));
        while let Some(first) = self.files.len().checked_sub(MERGED_AT_ONCE)
            && let merges = self.files[first].0
            && self.files[first..].iter().all(|(own, _)| *own == merges)
        {
            let merged = file_of(self.files.drain(first..).map(|(_, file)| run_in(file)).collect())?;
            self.files.push((merges + 1, merged));
        }
        Ok(())
    }
}

fn merge(mut runs: Vec<Run>, each: &mut dyn FnMut(Item) -> io::Result<()>) -> io::Result<()> {
    let (mut heads, mut last) = (BinaryHeap::new(), None);
    for (index, run) in runs.iter_mut().enumerate() {
        heads.extend(run.next().transpose()?.map(|item| Reverse((item, index))));
    }
    while let Some(Reverse((item, index))) = heads.pop() {
        heads.extend(runs[index].next().transpose()?.map(|item| Reverse((item, index))));
        if last.replace(item.0) != Some(item.0) {
            each(item)?;
        }
    }
    Ok(())
}

fn file_of(runs: Vec<Run>) -> io::Result<File> {
    let mut packed = FrameEncoder::new(tempfile::tempfile()?);
    merge(runs, &mut |((nanos, digest), bytes)| {
        let head = [nanos.to_le_bytes(), digest.to_le_bytes(), (bytes.len() as u128).to_le_bytes()];
        packed.write_all(head.as_flattened()).and_then(|()| packed.write_all(&bytes))
    })?;
    let mut file = packed.into_inner().map_err(|error| error.into_error())?;
    file.rewind().map(|()| file)
}

fn run_in(file: File) -> Run {
    let mut packed = FrameDecoder::new(file);
    let mut next = move || {
        let mut head = [[0; 16]; 3];
        if packed.read(&mut head[0][..1])? == 0 {
            return Ok(None);
        }
        packed.read_exact(&mut head.as_flattened_mut()[1..])?;
        let mut bytes = vec![0; u128::from_le_bytes(head[2]) as usize];
        packed.read_exact(&mut bytes)?;
        Ok(Some(((i128::from_le_bytes(head[0]), u128::from_le_bytes(head[1])), bytes)))
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_in_order_and_once_through_several_rounds_of_files() {
        let mut sorter = Sorter { room: 300, ..Sorter::default() };
        for number in (0..5000).map(|index| index * 7919 % 2500) {
            sorter.add((number / 2 - 100, number as u128), format!("{number},").into());
        }
        assert!(sorter.files.len() < 3 * MERGED_AT_ONCE && sorter.files[0].0 == 2);

        let mut written = Vec::new();
        sorter.finish(&mut |bytes| written.write_all(bytes)).unwrap();

        assert_eq!(written, String::from_iter((0..2500).map(|number| format!("{number},"))).as_bytes());
    }
}
