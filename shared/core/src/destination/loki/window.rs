//! How many pushes may be in flight: more while Loki takes them, fewer when it throttles.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::{Semaphore, SemaphorePermit};

/// One step of a Daily file in random order has a push for each hour, and a short run must finish one step.
const AT_FIRST: usize = 24;
const AT_MOST: usize = 32;

pub(super) struct Window {
    places: Semaphore,
    size: AtomicUsize,
    largest: usize,
}

impl Window {
    /// With `in_order`, one push at a time, first come first served.
    pub(super) fn new(in_order: bool) -> Self {
        let (size, largest) = if in_order { (1, 1) } else { (AT_FIRST, AT_MOST) };
        Self { places: Semaphore::new(size), size: size.into(), largest }
    }

    /// `None` only if the semaphore were closed, which nothing does.
    pub(super) async fn enter(&self) -> Option<SemaphorePermit<'_>> {
        self.places.acquire().await.ok()
    }

    pub(super) fn leave(&self, place: Option<SemaphorePermit<'_>>, was_throttled: bool) {
        let resize = |change: fn(usize) -> usize| {
            let within = |size| Some(change(size)).filter(|size| (1..=self.largest).contains(size));
            self.size.fetch_update(Relaxed, Relaxed, within).is_ok()
        };
        if !was_throttled && resize(|size| size + 1) {
            self.places.add_permits(1);
        } else if was_throttled
            && let Some(place) = place
            && resize(|size| size - 1)
        {
            place.forget();
        }
    }
}
