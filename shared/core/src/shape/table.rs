//! CSV rows as JSON lines, with the keys prepared once for each file.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::hidden::Editor;
use super::leaves::Site;
use super::{Layout, Shape, Transform};
use crate::decode::csv::Row;
use crate::decode::json::write_json_string;
use crate::model::{Identity, Ranks};

/// Most keys and cells are no longer than this. Copying a fixed length takes no call to `memcpy`.
const STRIDE: usize = 32;

/// The columns of one file, and the count of its identical rows.
pub struct Table {
    names: Vec<String>,
    taken: HashSet<String>,
    layout: Layout,
    keys: Vec<Key>,
    pub(crate) shape: Arc<Shape>,
    /// The column of each of the shape's metadata fields, and of each of its labels.
    pub(crate) metadata_columns: Vec<Option<usize>>,
    pub(crate) label_columns: Vec<Option<usize>>,
    /// And of each field that a common one may come from.
    pub(super) common_columns: Vec<Option<usize>>,
    /// For each transform, the columns of each field that it names. A header may repeat a name.
    transform_columns: Vec<Vec<Vec<usize>>>,
    hides_values: bool,
    /// Why no row may be sent.
    pub(crate) near_miss: Option<String>,
    /// The transforms' fields that it has, until its first row is shaped.
    pub(super) named_columns: Option<BTreeSet<String>>,
    ranks: Ranks,
    digest: u64,
    /// The same two for the lines that releases which edited only the named fields made.
    former_ranks: Ranks,
    former_digest: u64,
}

/// What stands between the value before a column and its own: `","NAME":"`.
struct Key {
    /// At least [`STRIDE`] bytes.
    padded: Vec<u8>,
    length: usize,
}

/// A row after its transforms. `None` is a cell that was removed.
pub(crate) type Cells<'a> = Vec<Option<Cow<'a, str>>>;

/// A row that has been written into a line.
pub(crate) struct Encoded<'a> {
    /// Without its rank.
    pub content: Identity,
    /// As an old ledger would have it, if that is another way.
    pub former: Option<Identity>,
    /// What shows that its values stand under the wrong names. It is then not redacted, and has no line.
    pub shift: Option<String>,
    pub is_dropped: bool,
    /// `None` if there are no transforms, so that the row itself serves.
    pub cells: Option<Cells<'a>>,
}

impl Table {
    pub(crate) fn new(header: impl IntoIterator<Item = String>, shape: Arc<Shape>) -> Self {
        let header: Vec<String> = header.into_iter().collect();
        let columns = |field: &String| {
            (0..header.len()).filter(|column| header[*column].trim().eq_ignore_ascii_case(field)).collect::<Vec<_>>()
        };
        let of_transform = |transform: &Transform| match transform {
            Transform::Edit(fields, _) => fields.iter().map(columns).collect(),
            Transform::DropRow(conditions) => conditions.iter().map(|(field, _)| columns(field)).collect(),
        };
        let mut named_columns = BTreeSet::new();
        let mut table = Self {
            names: Vec::new(),
            taken: HashSet::new(),
            layout: Layout::of(&header),
            keys: Vec::new(),
            metadata_columns: shape.metadata_fields.iter().map(|field| columns(field).first().copied()).collect(),
            label_columns: shape.labels.iter().map(|rule| columns(&rule.field).first().copied()).collect(),
            common_columns: shape.common.fields.iter().map(|field| columns(field).first().copied()).collect(),
            transform_columns: shape.transforms.iter().map(of_transform).collect(),
            hides_values: shape.hides_values(),
            near_miss: shape
                .near_miss(&header.iter().map(|name| (name.trim(), "")).collect::<Vec<_>>(), &mut named_columns),
            named_columns: Some(named_columns),
            shape,
            ranks: Ranks::default(),
            digest: 0,
            former_ranks: Ranks::default(),
            former_digest: 0,
        };
        header.into_iter().for_each(|name| table.add_column(name));
        table
    }

    /// Finds a column, in any case.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|column| column.eq_ignore_ascii_case(name))
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// A hash of the rows so far, in their order.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// Whether a run of this release, or of an earlier one, had this [`Table::digest`] after the same rows.
    pub fn has_digest(&self, digest: u64) -> bool {
        digest == self.digest || self.hides_values && digest == self.former_digest
    }

    /// Whether the transforms could miss a value of this row, so that it counts as unparsed.
    pub fn is_unparsed(&self, row: &Row<'_>) -> bool {
        self.hides_values && self.layout.shift(row).is_some()
    }

    /// A missing or repeated name gets the column's number, since JSON would drop one of two equal keys.
    fn add_column(&mut self, name: String) {
        let number = self.names.len() + 1;
        let mut name = if name.is_empty() { format!("COLUMN_{number}") } else { name };
        while !self.taken.insert(name.clone()) {
            name = format!("{name}_{number}");
        }
        let mut key = b"\",".to_vec();
        write_json_string(&mut key, &name);
        key.extend_from_slice(b":\"");
        let length = key.len();
        key.resize(length.max(STRIDE), 0);
        self.keys.push(Key { padded: key, length });
        self.names.push(name);
    }

    /// Writes `row`, whose time in milliseconds is `position`, into `line`. Cells past the header get columns of their own.
    pub(crate) fn encode<'a>(&mut self, row: &Row<'a>, position: i64, line: &mut Vec<u8>) -> Encoded<'a> {
        let width = self.layout.width(row);
        while self.keys.len() < width {
            self.add_column(String::new());
        }
        let encoded = if self.shape.transforms.is_empty() {
            let keys = &self.keys[..width];
            if needs_escape(row.text().as_bytes()) {
                write(keys.iter().zip(row.cells()), line);
            } else {
                write_plain(keys, row, line);
            }
            let content = Identity::of_content(line, position, false);
            Encoded { content, former: None, shift: None, is_dropped: false, cells: None }
        } else {
            self.encode_transformed(row, width, position, line)
        };
        self.digest = encoded.content.chained(self.digest);
        encoded
    }

    /// Counts a row in among its twins.
    pub(crate) fn ranked(&mut self, content: Identity, position: i64) -> Identity {
        content.ranked_in(&mut self.ranks, position)
    }

    fn encode_transformed<'a>(
        &mut self,
        row: &Row<'a>,
        width: usize,
        position: i64,
        line: &mut Vec<u8>,
    ) -> Encoded<'a> {
        let mut encode = |cells: &Cells<'_>, is_dropped| {
            write(self.keys[..width].iter().zip(cells).filter_map(|(key, cell)| Some((key, cell.as_deref()?))), line);
            Identity::of_content(line, position, is_dropped)
        };
        let mut editor = Editor::new(self.shape.is_salesforce);
        let (mut cells, is_dropped) = self.edited(row, &mut editor);
        let with_short_ids = editor.has_widened_an_id.then(|| self.edited(row, &mut Editor::new(false)));
        let with_short_ids = with_short_ids.map(|(cells, is_dropped)| encode(&cells, is_dropped));
        let edited = encode(&cells, is_dropped);
        let shift = self.hides_values.then(|| self.layout.shift(row)).flatten();
        let content = match shift {
            Some(_) => encode(&Cells::new(), true),
            None if self.replace_copies(&mut cells, editor) => encode(&cells, is_dropped),
            None => edited,
        };
        let former = with_short_ids.unwrap_or(edited);
        self.former_digest = former.chained(self.former_digest);
        let former = Some(former.ranked_in(&mut self.former_ranks, position)).filter(|_| former != content);
        Encoded { content, former, shift, is_dropped, cells: Some(cells) }
    }

    /// The cells that a row's line has, and whether `drop_row` leaves it out.
    pub(crate) fn transformed<'a>(&self, row: &Row<'a>) -> (Cells<'a>, bool) {
        let mut editor = Editor::new(self.shape.is_salesforce);
        let (mut cells, is_dropped) = self.edited(row, &mut editor);
        self.replace_copies(&mut cells, editor);
        (cells, is_dropped)
    }

    /// True if there were any.
    fn replace_copies(&self, cells: &mut Cells<'_>, editor: Editor) -> bool {
        let (hidden, mut has_replaced) = (editor.finish(), false);
        for (column, cell) in cells.iter_mut().enumerate() {
            let site = Site::Value(self.names.get(column).map_or("", String::as_str));
            if let Some(replaced) = cell.as_deref().and_then(|value| hidden.copies.replace(value, site)) {
                (*cell, has_replaced) = (Some(replaced.into()), true);
            }
        }
        has_replaced
    }

    /// Edits only the columns that the transforms name.
    fn edited<'a>(&self, row: &Row<'a>, editor: &mut Editor) -> (Cells<'a>, bool) {
        let (mut cells, mut is_dropped): (Cells<'a>, _) = (row.cells().map(|cell| Some(cell.into())).collect(), false);
        for (transform, columns) in self.shape.transforms.iter().zip(&self.transform_columns) {
            match transform {
                Transform::Edit(_, edit) => {
                    for column in columns.iter().flatten() {
                        if let Some(cell) = cells.get_mut(*column) {
                            *cell = cell.take().and_then(|value| editor.apply(edit, &self.names[*column], value));
                        }
                    }
                }
                Transform::DropRow(conditions) => {
                    let value = |column: &usize| cells.get(*column)?.as_deref();
                    let mut globs = conditions.iter().map(|(_, glob)| glob).zip(columns);
                    is_dropped |=
                        globs.all(|(glob, columns)| columns.iter().filter_map(value).any(|value| glob.matches(value)));
                }
            }
        }
        (cells, is_dropped)
    }
}

fn write<'a>(members: impl Iterator<Item = (&'a Key, &'a str)>, line: &mut Vec<u8>) {
    line.clear();
    line.push(b'{');
    // The first key has no value before it to close.
    let mut skip = 2;
    for (key, cell) in members {
        line.extend_from_slice(&key.padded[std::mem::take(&mut skip)..key.length]);
        if !needs_escape(cell.as_bytes()) {
            line.extend_from_slice(cell.as_bytes());
        } else {
            line.pop();
            write_json_string(line, cell);
            line.pop();
        }
    }
    line.extend_from_slice(if skip == 0 { b"\"}" } else { b"}" });
}

/// As [`write`], for a row with nothing to escape. It needs at least one key.
fn write_plain(keys: &[Key], row: &Row<'_>, line: &mut Vec<u8>) {
    let (text, mut start, mut skip, mut filled) = (row.text().as_bytes(), 0, 2, 1);
    line.resize(keys.iter().map(|key| key.length).sum::<usize>() + text.len() + STRIDE, 0);
    let room = &mut line[..];
    room[0] = b'{';
    for (key, &end) in keys.iter().zip(row.ends()) {
        filled += copy(&key.padded[skip..], key.length - skip, &mut room[filled..]);
        filled += copy(&text[start..], end - start, &mut room[filled..]);
        (start, skip) = (end, 0);
    }
    line.truncate(filled);
    line.extend_from_slice(b"\"}");
}

/// It may copy more than `length`, which it gives back.
#[inline(always)]
fn copy(from: &[u8], length: usize, to: &mut [u8]) -> usize {
    if let (Some(from), Some(to)) = (from.first_chunk::<STRIDE>(), to.first_chunk_mut()) {
        *to = *from;
        if length <= STRIDE {
            return length;
        }
    }
    to[..length].copy_from_slice(&from[..length]);
    length
}

/// Has no early exit, so that it compiles to vector instructions.
fn needs_escape(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |found, &byte| found | u8::from((byte < 0x20) | (byte == b'"') | (byte == b'\\'))) != 0
}
