//! The rules of one Subscribe stream. It never waits: it says for how long it has nothing to send.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};

use super::bus::{Bus, Failure, RETENTION, Rpc, Start};
use super::wire::{ConsumerEvent, FetchRequest, FetchResponse};

const MOST_CREDITS: usize = 100;
/// How long a subscriber may go with no credits.
const GRACE: SignedDuration = SignedDuration::from_secs(60);

pub(super) enum Next {
    Send(FetchResponse),
    NothingUntil(Timestamp),
}

pub(super) struct Subscription {
    topic: String,
    position: u64,
    credits: usize,
    silent_until: Timestamp,
    owes_early_keepalive: bool,
    last_sent: Timestamp,
}

impl Subscription {
    /// Only this first request sets the position.
    pub(super) fn open(bus: &mut Bus, first: &FetchRequest, now: Timestamp) -> Result<Self, Failure> {
        let start = match first.replay_preset {
            1 => Start::Earliest,
            2 => Start::After(BASE64_STANDARD.encode(&first.replay_id)),
            _ => Start::Latest,
        };
        bus.usage.starts.push(start.clone());
        let topic = first.topic_name.clone();
        bus.take_failure(Rpc::Subscribe).map_or(Ok(()), Err)?;
        bus.topics.get(&topic).ok_or(Failure::NO_TOPIC)?;
        if bus.settings.forbidden.contains(&topic) {
            return Err(Failure::FORBIDDEN);
        }
        let position = match start {
            Start::Earliest => 0,
            Start::Latest => bus.last_position,
            Start::After(_) => bus.position_of(&topic, &first.replay_id, now).ok_or(Failure::BAD_REPLAY_ID)?,
        };
        let silent_until = now + bus.settings.seek_time;
        let mut subscription =
            Self { topic, position, credits: 0, silent_until, owes_early_keepalive: true, last_sent: now };
        subscription.order(bus, first).map(|()| subscription)
    }

    pub(super) fn order(&mut self, bus: &mut Bus, request: &FetchRequest) -> Result<(), Failure> {
        if !request.topic_name.is_empty() && request.topic_name != self.topic {
            return Err(Failure::OTHER_TOPIC);
        }
        let count = usize::try_from(request.num_requested).ok().filter(|count| *count > 0).ok_or(Failure::BAD_COUNT)?;
        bus.usage.most_credits = bus.usage.most_credits.max(self.credits + count);
        self.credits = (self.credits + count).min(MOST_CREDITS);
        Ok(())
    }

    pub(super) fn next(&mut self, bus: &mut Bus, now: Timestamp) -> Result<Next, Failure> {
        if let Some((_, failure)) = bus.breaks.pop_front_if(|(events, _)| *events == 0) {
            return Err(failure);
        }
        if now < self.silent_until {
            return Ok(Next::NothingUntil(self.silent_until));
        }
        if std::mem::take(&mut self.owes_early_keepalive) && bus.settings.has_early_keepalives {
            return Ok(Next::Send(self.response(Vec::new(), bus.replay_id(bus.last_position))));
        }
        if self.credits == 0 {
            let closes = self.last_sent + GRACE;
            return if now < closes { Ok(Next::NothingUntil(closes)) } else { Err(Failure::NO_CREDITS) };
        }
        let events = self.take_events(bus, now);
        if events.is_empty() {
            let due = self.last_sent + bus.settings.keepalive_after;
            if now < due {
                return Ok(Next::NothingUntil(due));
            }
            self.position = bus.append(&self.topic, None, now);
            bus.usage.keepalives += 1;
        }
        self.last_sent = now;
        self.owes_early_keepalive = self.credits == 0;
        if let Some((_, length)) = bus.pauses.pop_front_if(|(events, _)| *events == 0) {
            self.silent_until = now + length;
        }
        Ok(Next::Send(self.response(events, bus.replay_id(self.position))))
    }

    fn response(&self, events: Vec<ConsumerEvent>, latest_replay_id: Vec<u8>) -> FetchResponse {
        FetchResponse { events, latest_replay_id, pending_num_requested: self.credits as i32 }
    }

    fn take_events(&mut self, bus: &mut Bus, now: Timestamp) -> Vec<ConsumerEvent> {
        let until_break = bus.breaks.front().map_or(usize::MAX, |(events, _)| *events);
        let until_pause = bus.pauses.front().map_or(usize::MAX, |(events, _)| *events);
        let unread = bus.topics[&self.topic].log.range(self.position + 1..);
        let kept = unread.filter(|(_, (published, event))| event.is_some() && now < *published + RETENTION);
        let mut events = Vec::new();
        for (position, (_, event)) in
            kept.take(self.credits.min(bus.settings.batch_size).min(until_break).min(until_pause))
        {
            self.position = *position;
            let replay_id = if bus.settings.omits_replay_ids { Vec::new() } else { bus.replay_id(*position) };
            events.push(ConsumerEvent { event: event.clone(), replay_id });
        }
        self.credits -= events.len();
        bus.usage.events_sent += events.len();
        if let Some((left, _)) = bus.breaks.front_mut() {
            *left -= events.len();
        }
        if let Some((left, _)) = bus.pauses.front_mut() {
            *left -= events.len();
        }
        events
    }
}
