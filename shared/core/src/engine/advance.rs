//! The guard on every move of a cursor.

use jiff::Timestamp;

use crate::model::time::TimeExt;
use crate::model::{Mark, MaxJump};

/// What a move is judged by.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// On the source's clock, as is `caught_up`.
    pub now: Timestamp,
    pub max_jump: Option<MaxJump>,
    /// A source that was quiet until then has not jumped.
    pub caught_up: Option<Timestamp>,
    /// An operator has accepted a jump to this.
    pub confirmed: Option<Mark>,
}

impl Limits {
    pub(super) fn at(now: Timestamp) -> Self {
        Self { now, max_jump: None, caught_up: None, confirmed: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("it goes backwards")]
    Backwards,
    #[error("it is a jump beyond `max_jump`")]
    Jump,
    #[error("it is a jump to over five minutes past the source's clock")]
    Future,
    #[error("it is of another type than the cursor")]
    OtherType,
}

impl Refusal {
    pub(super) fn describe(self, from: Mark, to: Mark) -> String {
        format!("refused to advance from {from} to {to}: {self}")
    }
}

pub(crate) fn is_in_the_future(mark: Mark, now: Timestamp) -> bool {
    mark.time().is_some_and(|time| time.lies_in_the_future(now))
}

/// Whether a cursor may go from one mark to the next.
pub(super) fn advance(from: Mark, to: Mark, limits: Limits) -> Result<(), Refusal> {
    let is_too_far = match (from, to, limits.max_jump) {
        (Mark::Time(from), Mark::Time(to), _) if to < from => return Err(Refusal::Backwards),
        (Mark::Time(_), Mark::Time(to), _) if to.lies_in_the_future(limits.now) => return Err(Refusal::Future),
        (Mark::Time(from), Mark::Time(to), Some(MaxJump::Time(most))) => {
            to.elapsed_since(limits.caught_up.map_or(from, |caught_up| caught_up.max(from))) > most
        }
        (Mark::Integer(from), Mark::Integer(to), _) if to < from => return Err(Refusal::Backwards),
        (Mark::Integer(from), Mark::Integer(to), Some(MaxJump::Count(most))) => to.abs_diff(from) > most.into(),
        (Mark::Time(_), Mark::Time(_), None) | (Mark::Integer(_), Mark::Integer(_), None) => false,
        (Mark::Opaque, Mark::Opaque, None) => false,
        (Mark::Time(_) | Mark::Integer(_) | Mark::Opaque, _, _) => return Err(Refusal::OtherType),
    };
    let is_confirmed = limits.confirmed.is_some_and(|confirmed| to <= confirmed);
    if is_too_far && !is_confirmed { Err(Refusal::Jump) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;

    fn times() -> impl Strategy<Value = Timestamp> {
        let (min, max) = (Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
        prop_oneof![Just(min), Just(max), min..max, 1_800_000_000..1_800_001_000i64]
            .prop_map(|s| Timestamp::from_second(s).unwrap())
    }

    fn integers() -> impl Strategy<Value = i128> {
        let edges = vec![i128::MIN, i64::MIN.into(), -1, 0, i64::MAX.into(), u64::MAX.into(), i128::MAX];
        prop_oneof![prop::sample::select(edges), any::<i64>().prop_map(i128::from), 0..1000i128]
    }

    fn distances() -> impl Strategy<Value = Option<u64>> {
        prop::option::of(prop_oneof![Just(u64::MAX), 0..1000u64, any::<u64>()])
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn an_integer_moves_forward_by_at_most_the_limit(from in integers(), to in integers(), most in distances()) {
            let limits = Limits { max_jump: most.map(MaxJump::Count), ..Limits::at(Timestamp::UNIX_EPOCH) };
            let expected = match to.checked_sub(from) {
                _ if to < from => Err(Refusal::Backwards),
                distance if most.is_some_and(|most| distance.is_none_or(|d| d > most.into())) => Err(Refusal::Jump),
                _ => Ok(()),
            };
            prop_assert_eq!(advance(Mark::Integer(from), Mark::Integer(to), limits), expected);
            let confirmed = Limits { confirmed: Some(Mark::Integer(to)), ..limits };
            prop_assert_eq!(advance(Mark::Integer(from), Mark::Integer(to), confirmed).is_ok(), to >= from);
        }

        #[test]
        fn a_time_moves_forward_within_the_limit_and_the_present(
            (from, to, now) in (times(), times(), times()),
            caught_up in prop::option::of(times()),
            most in distances(),
            is_confirmed: bool,
        ) {
            let max_jump = most.map(|most| MaxJump::Time(Duration::from_secs(most)));
            let limits = Limits { now, max_jump, caught_up, confirmed: is_confirmed.then_some(Mark::Time(to)) };
            let distance = i128::from(to.as_second() - caught_up.unwrap_or(from).max(from).as_second());
            let expected = match most {
                _ if to < from => Err(Refusal::Backwards),
                _ if to.as_second() > now.as_second() + 300 => Err(Refusal::Future),
                Some(most) if distance > most.into() && !is_confirmed => Err(Refusal::Jump),
                _ => Ok(()),
            };
            prop_assert_eq!(advance(Mark::Time(from), Mark::Time(to), limits), expected);
        }

        #[test]
        fn types_never_mix_and_a_token_always_moves(time in times(), number in integers()) {
            let marks = [Mark::Time(time), Mark::Integer(number), Mark::Opaque];
            for (from, to) in (0..9).map(|pair| (pair / 3, pair % 3)) {
                let expected = if from == to { Ok(()) } else { Err(Refusal::OtherType) };
                prop_assert_eq!(advance(marks[from], marks[to], Limits::at(time)), expected);
            }
        }
    }
}
