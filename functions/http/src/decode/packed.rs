//! A list of marks in two to four bytes each, for a page of millions of items.

use jiff::Timestamp;
use tidemark_core::model::Mark;

/// Marks of one type. Each is its distance from the one before, with the sign in the lowest bit, seven bits to a byte.
#[derive(Default)]
pub(crate) struct PackedMarks {
    bytes: Vec<u8>,
    last: i128,
    are_times: bool,
}

impl PackedMarks {
    pub(super) fn push(&mut self, mark: Mark) {
        let number = match mark {
            Mark::Time(time) => time.as_nanosecond(),
            Mark::Integer(number) => number,
            Mark::Opaque => return,
        };
        let distance = number.wrapping_sub(std::mem::replace(&mut self.last, number));
        let mut bits = ((distance << 1) ^ (distance >> 127)) as u128;
        while bits > 0x7f {
            self.bytes.push(bits as u8 | 0x80);
            bits >>= 7;
        }
        self.bytes.push(bits as u8);
        self.are_times = mark.time().is_some();
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Mark> + Clone + Send + '_ {
        self.bytes.split_inclusive(|byte| *byte <= 0x7f).scan(0i128, |number, bytes| {
            let bits = bytes.iter().rfold(0, |bits, byte| bits << 7 | u128::from(byte & 0x7f));
            *number = number.wrapping_add((bits >> 1) as i128 ^ -((bits & 1) as i128));
            if self.are_times {
                Timestamp::from_nanosecond(*number).ok().map(Mark::Time)
            } else {
                Some(Mark::Integer(*number))
            }
        })
    }
}

impl FromIterator<Mark> for PackedMarks {
    fn from_iter<Marks: IntoIterator<Item = Mark>>(marks: Marks) -> Self {
        let mut packed = Self::default();
        marks.into_iter().for_each(|mark| packed.push(mark));
        packed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_come_back_as_they_went_in() {
        let integers = [5, 5, 4, u64::MAX.into(), i64::MIN.into(), 0, 128].map(Mark::Integer);
        let times = [Timestamp::MAX, Timestamp::MIN, Timestamp::constant(1_800_000_000, 1)].map(Mark::Time);
        for marks in [&integers[..], &times, &[]] {
            assert_eq!(Vec::from_iter(PackedMarks::from_iter(marks.iter().copied()).iter()), marks);
        }
    }
}
