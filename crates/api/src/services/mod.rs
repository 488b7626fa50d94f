//! A module for each gRPC service, all implemented by [`crate::backend::Backend`].

mod cluster;
mod devices;
mod events;
mod groups;
mod history;
mod parameters;
mod submit;
mod task_lists;
mod tasks;
mod watch;

type Reply<T> = Result<tonic::Response<T>, tonic::Status>;
