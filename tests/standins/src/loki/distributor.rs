//! From a validated push to its status: the tenant's limits, and which of several errors is reported.

use std::collections::BTreeMap;

use jiff::Timestamp;
use prost::Message;
use prost::encoding::encoded_len_varint;

use super::Refusal;
use super::ingester::Ingester;
use super::rate::Bucket;
use super::settings::Settings;
use super::validate::{Stream, Validated};

#[derive(Default)]
pub(super) struct Distributor {
    tenants: BTreeMap<String, Tenant>,
}

#[derive(Default)]
struct Tenant {
    bucket: Bucket,
    ingester: Ingester,
}

impl Distributor {
    pub(super) fn active_streams(&mut self, settings: &Settings, now: Timestamp) -> usize {
        self.tenants.values_mut().for_each(|tenant| tenant.ingester.forget_idle_streams(settings, now));
        self.tenants.values().map(|tenant| tenant.ingester.active_streams()).sum()
    }

    /// Gives what was accepted, and what the client is told, which may be another story.
    pub(super) fn distribute(
        &mut self,
        user: &str,
        Validated { mut streams, refusal }: Validated,
        settings: &Settings,
        now: Timestamp,
    ) -> (Vec<Stream>, Result<(), Refusal>) {
        if let Some(status) = settings.blocked_with_status {
            let block = (status != 200).then(|| Refusal::new(status, format!("ingestion blocked for user {user}")));
            return (Vec::new(), refusal.or(block).map_or(Ok(()), Err));
        }
        let tenant = self.tenants.entry(user.to_owned()).or_default();
        let admitted = tenant.check_rate(user, &streams, settings, now).and(check_message_size(&streams, settings));
        if admitted.is_err() {
            return (Vec::new(), admitted);
        }
        tenant.ingester.forget_idle_streams(settings, now);
        // Only the last stream's result survives, so a 204 can hide the loss of earlier ones.
        let mut last = Ok(());
        for stream in &mut streams {
            last = tenant.ingester.append(user, stream, settings, now);
        }
        if settings.behind_kafka {
            last = Ok(());
        }
        (streams, last.and(refusal.map_or(Ok(()), Err)))
    }
}

impl Tenant {
    fn check_rate(
        &mut self,
        user: &str,
        streams: &[Stream],
        settings: &Settings,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let Some(rate) = settings.tenant_rate else { return Ok(()) };
        let entries = || streams.iter().flat_map(|stream| &stream.entries);
        let bytes = entries().map(|entry| entry.billed_bytes()).sum();
        if self.bucket.take(bytes, rate, now) {
            return Ok(());
        }
        let message = format!(
            "ingestion rate limit exceeded for user {user} (limit: {} bytes/sec) while attempting to ingest '{}' lines \
             totaling '{bytes}' bytes, reduce log volume or contact your Loki administrator to see if the limit can be \
             increased",
            rate.bytes_per_second,
            entries().count(),
        );
        Err(Refusal::new(429, message))
    }
}

fn check_message_size(streams: &[Stream], settings: &Settings) -> Result<(), Refusal> {
    let field = |length: usize| 1 + encoded_len_varint(length as u64) + length;
    let entries = |stream: &Stream| stream.entries.iter().map(|entry| field(entry.encoded_len())).sum::<usize>();
    let size: usize = streams.iter().map(|stream| field(field(stream.name.len()) + entries(stream))).sum();
    if size <= settings.max_grpc_bytes {
        return Ok(());
    }
    let message = format!(
        "rpc error: code = ResourceExhausted desc = grpc: received message larger than max ({size} vs. {})",
        settings.max_grpc_bytes
    );
    Err(Refusal::new(500, message))
}
