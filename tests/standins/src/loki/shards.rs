//! Rate sharding, which spreads one stream's entries over several.

use std::collections::BTreeMap;

use super::labels::{self, Labels};
use super::validate::Stream;

const SHARD_LABEL: &str = "__stream_shard__";

/// Whose turn it is, by tenant and stream. Turns carry over between pushes, so a resend can land elsewhere.
#[derive(Default)]
pub(super) struct Dealer {
    turns: BTreeMap<(String, String), usize>,
}

impl Dealer {
    pub(super) fn deal(&mut self, tenant: &str, streams: Vec<Stream>, shards: usize) -> Vec<Stream> {
        if shards == 0 {
            return streams;
        }
        let mut dealt = Vec::new();
        for Stream { labels, name, entries } in streams {
            let first = dealt.len();
            dealt.extend((0..shards).map(|shard| {
                let labels = in_shard(&labels, shard);
                Stream { name: labels::format(&labels), labels, entries: Vec::new() }
            }));
            let turn = self.turns.entry((tenant.to_owned(), name)).or_default();
            for entry in entries {
                dealt[first + *turn % shards].entries.push(entry);
                *turn += 1;
            }
        }
        dealt
    }
}

pub(super) fn in_shard(labels: &Labels, shard: usize) -> Labels {
    let mut labels = labels.clone();
    labels.insert(SHARD_LABEL.into(), shard.to_string());
    labels
}
