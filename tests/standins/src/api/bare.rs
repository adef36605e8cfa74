//! A vendor's listing alone, for a stand-in that has its own paths, logins and limits.

use jiff::Timestamp;

use super::items::{Item, Items};
use super::listing::Call;
use super::{Refusal, Settings};
use crate::{Reply, Request};

#[derive(Default)]
pub(crate) struct BareListing(Items);

impl BareListing {
    /// `stored` may be in the past.
    pub(crate) fn add(&mut self, item: Item, stored: Timestamp) {
        self.0.extend([item], stored);
    }

    /// Honours only paging tokens of this generation. An error is a status and a reason.
    pub(crate) fn list(
        &self,
        request: &Request,
        settings: &Settings,
        generation: u64,
        now: Timestamp,
    ) -> Result<Reply, (u16, String)> {
        let vendor = settings.vendor.expect("a vendor's settings");
        let reply = Call::new(request, settings, &self.0, generation, now).and_then(|call| vendor.list(&call));
        reply.map_err(|Refusal(status, why)| (status, why))
    }
}
