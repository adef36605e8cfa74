//! Why an exchange with a server broke off.

/// No reply, or only a part of one: the request may or may not have taken effect.
#[derive(Clone, Debug, thiserror::Error)]
pub enum TransportError {
    #[error("{0}")]
    Broken(String),
    #[error("no answer within {}", crate::model::time::show_duration(*.0))]
    TimedOut(std::time::Duration),
}

/// How the text of an error starts that holds its own remedy.
const LASTING: &str = "cannot connect: ";
const PASSING: &str = "cannot connect for now: ";

impl TransportError {
    pub(crate) fn lasting(cause_and_remedy: String) -> Self {
        Self::Broken(format!("{LASTING}{cause_and_remedy}"))
    }

    pub(crate) fn passing(cause_and_remedy: String) -> Self {
        Self::Broken(format!("{PASSING}{cause_and_remedy}"))
    }

    /// Whether only a change of the config or of the server mends it, as with an untrusted certificate.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Broken(text) if text.starts_with(LASTING))
    }

    /// Whether TLS or a proxy is at fault, so that the text names what mends it.
    pub fn has_remedy(&self) -> bool {
        self.is_lasting() || matches!(self, Self::Broken(text) if text.starts_with(PASSING))
    }

    /// The whole message, with cause and remedy. `url_key` is blamed only where neither TLS nor a proxy is at fault.
    pub fn explain(&self, peer: &str, url_key: &str) -> String {
        if self.has_remedy() {
            return format!("no reply from {peer}: {self}");
        }
        format!("no reply from {peer}: {self}; check {url_key} and the network")
    }
}
