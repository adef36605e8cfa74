//! A hash of what a record says, whatever the order of its members.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::scan::Scan;
use super::{Record, write_compact};

impl Record<'_> {
    /// Null members count for nothing. It reaches the ledger, so it must never change.
    pub fn fingerprint(&self) -> u64 {
        of_members(&mut self.members())
    }
}

fn of_members<'a>(members: &mut dyn Iterator<Item = (&'a str, &'a str)>) -> u64 {
    let of_member = |(name, value): (&str, &str)| {
        let seed = xxh3_64(name.as_bytes());
        match value.starts_with('{').then(|| Scan::of(value).outlined()?).flatten() {
            Some(inner) => {
                let inner =
                    of_members(&mut inner.members.iter().map(|member| (&value[member.name()], &value[member.value()])));
                xxh3_64_with_seed(&inner.to_le_bytes(), seed)
            }
            None if value.starts_with('[') => {
                let mut compact = Vec::with_capacity(value.len());
                write_compact(&mut compact, value);
                xxh3_64_with_seed(&compact, seed)
            }
            None => xxh3_64_with_seed(value.as_bytes(), seed),
        }
    };
    members.filter(|(_, value)| *value != "null").map(of_member).fold(0, u64::wrapping_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &str) -> u64 {
        Record::parse(text).unwrap().fingerprint()
    }

    #[test]
    fn order_spacing_and_nulls_make_no_difference_and_all_else_does() {
        let record = of(r#"{"a":1,"b":{"c":[1,2],"d":"x"}}"#);
        assert_eq!(record, of(r#"{ "b": {"d": "x", "e": null, "c": [1, 2]}, "a": 1 }"#));
        for other in [
            r#"{"a":1,"b":{"c":[2,1],"d":"x"}}"#,
            r#"{"a":1,"c":[1,2],"b":{"d":"x"}}"#,
            r#"{"a":"x","b":{"c":[1,2],"d":1}}"#,
        ] {
            assert_ne!(record, of(other), "{other}");
        }
    }
}
