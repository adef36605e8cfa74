//! The least that any shipper must do with a log file: gunzip, parse and compress.

use std::env;
use std::fs::File;
use std::hint::black_box;
use std::path::Path;

use flate2::read::GzDecoder;

use crate::Result;
use crate::meter::{self, Cost};

pub(crate) const ROLE: &str = "--baseline";

const READ_BYTES: usize = 64 << 10;
/// The size of a push to Loki.
const BLOCK_BYTES: usize = 1 << 20;

/// Measures a pass over a gzipped CSV file, and fails unless it finds `rows` rows.
pub(crate) fn measure(file: &Path, rows: u64) -> Result<Cost> {
    meter::measure(env::current_exe()?, &[ROLE.as_ref(), file.as_ref(), rows.to_string().as_ref()])
}

/// The measured process.
pub(crate) fn main(args: &[String]) -> Result<()> {
    let [file, expected] = args else { return Err("the baseline needs a file and its number of rows".into()) };
    let rows = gunzip_parse_compress(File::open(file)?)?;
    if rows != expected.parse::<u64>()? {
        return Err(format!("the baseline read {rows} of {expected} rows").into());
    }
    Ok(())
}

fn gunzip_parse_compress(file: File) -> Result<u64> {
    let mut reader = csv::ReaderBuilder::new().buffer_capacity(READ_BYTES).from_reader(GzDecoder::new(file));
    let mut record = csv::ByteRecord::new();
    let mut snappy = snap::raw::Encoder::new();
    let mut block = Vec::with_capacity(BLOCK_BYTES);
    let mut compressed = vec![0; snap::raw::max_compress_len(BLOCK_BYTES)];
    let mut rows = 0;
    while reader.read_byte_record(&mut record)? {
        if block.len() + record.as_slice().len() > BLOCK_BYTES {
            snappy.compress(&block, black_box(&mut compressed))?;
            block.clear();
        }
        block.extend_from_slice(record.as_slice());
        rows += 1;
    }
    snappy.compress(&block, black_box(&mut compressed))?;
    Ok(rows)
}
