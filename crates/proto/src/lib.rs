//! The gRPC API's messages, clients and servers
