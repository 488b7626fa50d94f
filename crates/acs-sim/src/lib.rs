//! A simulated fleet of TR-069 devices
