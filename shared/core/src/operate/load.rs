//! Reading the config inside a run's time.

use jiff::Timestamp;

use crate::config::Config;
use crate::engine::{App, Budget};
use crate::model::time::{TimeExt, until};
use crate::model::{ConfigError, Error};

impl App {
    /// As [`App::load_config`], but fails in time for a run that ends at `deadline` to say why.
    pub async fn load_config_by(&self, origin: &str, deadline: Timestamp) -> Result<Config, Error> {
        let now = self.runtime().now();
        // However short the run, a config that is at hand is read.
        let limit = Budget::new(now, deadline).stop_delivering.max(now.plus(std::time::Duration::from_secs(1)));
        let silent = || {
            let advice = "check that S3 can be reached from here";
            ConfigError(format!("cannot read the config {origin}: no answer before the deadline; {advice}"))
        };
        until(&*self.runtime().clock, limit, self.load_config(origin)).await.ok_or_else(silent)?
    }
}
