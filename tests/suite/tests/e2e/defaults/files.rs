//! EventLogFile.
