//! Ships Salesforce objects to Loki: one feed for each object, read in the way that its kind allows.

mod big;
mod event_log;
mod instants;
mod notes;
mod object;
mod ordinary;
mod survey;
mod versions;
mod visibility;

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tidemark_core::config::{ObjectConfig, ObjectKind, ObjectsConfig};
use tidemark_core::model::Fault;
use tidemark_core::source::window::Windowed;
use tidemark_core::source::{BoxedFeed, Source, SourceContext, SourceType};
use tidemark_core::source::{Estimate, Finding, History};
use tidemark_salesforce::Client;

use self::object::Object;

/// Serves sources of type `eventlog_objects`.
#[derive(Default)]
pub struct Objects;

impl SourceType for Objects {
    fn source(&self, context: &SourceContext<'_>) -> Option<Box<dyn Source>> {
        let config = context.config.settings::<ObjectsConfig>()?;
        let mut objects: Vec<ObjectConfig> = config.objects().collect();
        // A backfill is about when the events happened, and they have had their time to be stored.
        objects.iter_mut().for_each(|object| object.is_stored_late &= context.history.is_none());
        Some(Box::new(OrgObjects { client: Arc::new(Client::of(context)?), objects }))
    }
}

struct OrgObjects {
    client: Arc<Client>,
    objects: Vec<ObjectConfig>,
}

impl OrgObjects {
    fn each(&self) -> Vec<Object> {
        self.objects.iter().map(|config| Object::new(self.client.clone(), config.clone())).collect()
    }
}

impl Source for OrgObjects {
    fn examine(&self) -> BoxFuture<'_, Vec<Finding>> {
        stream::iter(self.each()).then(|object| async move { survey::examine(&object).await }).collect().boxed()
    }

    fn estimate(&self, history: History, oldest: Timestamp) -> BoxFuture<'_, Result<Vec<Estimate>, Fault>> {
        stream::iter(self.each())
            .then(move |object| async move { survey::estimate(&object, history, oldest).await })
            .try_collect()
            .boxed()
    }

    fn feed(&self, name: Option<&str>) -> Option<BoxedFeed> {
        let config = self.objects.iter().find(|object| Some(object.name.as_str()) == name)?;
        let (object, timing) = (Object::new(self.client.clone(), config.clone()), config.timing.clone());
        Some(match config.kind {
            ObjectKind::Ordinary => BoxedFeed::new(Windowed(ordinary::Ordinary(object), timing)),
            ObjectKind::Big => BoxedFeed::new(Windowed(big::BigObject(object), timing)),
            ObjectKind::EventLog => BoxedFeed::new(Windowed(event_log::EventLogObject(object), timing)),
        })
    }
}
