//! Ships Salesforce EventLogFile to Loki.
