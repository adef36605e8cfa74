//! Reads what has been set aside.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::aws::Bucket;

#[derive(Clone, Debug)]
pub enum Quarantine {
    Folder(PathBuf),
    Bucket(Bucket),
}

impl Quarantine {
    pub(super) const PREFIX: &str = "aside";

    /// Every object, in no useful order.
    pub fn objects(&self) -> Vec<Value> {
        let contents = match self {
            Self::Folder(folder) => read_all(&folder.join("items")),
            Self::Bucket(bucket) => {
                bucket.list(&format!("{}/items/", Self::PREFIX)).iter().filter_map(|key| bucket.get(key)).collect()
            }
        };
        contents.iter().map(|bytes| serde_json::from_slice(bytes).expect("a JSON object")).collect()
    }

    /// Removes all below `folder`, such as `bookmarks`, or with `""` everything.
    pub fn lose(&self, folder: &str) {
        match self {
            Self::Folder(root) => fs::remove_dir_all(root.join(folder)).expect("a folder to remove"),
            Self::Bucket(bucket) => {
                bucket.list(&format!("{}/{folder}", Self::PREFIX)).iter().for_each(|key| bucket.delete(key));
            }
        }
    }

    /// The line of every entry that Loki could not take, parsed.
    pub fn lines(&self) -> Vec<Value> {
        let objects = self.objects();
        let entries = objects.iter().filter_map(|object| object["entries"].as_array()).flatten();
        entries.map(|entry| serde_json::from_str(entry["line"].as_str().expect("a line")).expect("JSON")).collect()
    }

    /// One text field of [`Self::lines`], sorted.
    pub fn values(&self, field: &str) -> Vec<String> {
        let text = |line: &Value| line[field].as_str().expect("a text field").to_owned();
        let mut values: Vec<String> = self.lines().iter().map(text).collect();
        values.sort();
        values
    }
}

fn read_all(path: &Path) -> Vec<Vec<u8>> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| read_all(&entry.expect("a folder entry").path())).collect(),
        Err(_) => fs::read(path).into_iter().collect(),
    }
}
