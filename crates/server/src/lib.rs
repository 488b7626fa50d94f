//! Serves CWMP over HTTP and wakes devices
