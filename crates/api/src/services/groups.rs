//! `GroupService`

use super::{Reply, devices};
use crate::backend::{Backend, RequestId};
use crate::convert::count;
use crate::error::{Error, Result, excerpt};
use crate::page::Page;
use crate::scan;
use acsd_model::{DeviceNumber, DeviceSet, Group, Membership, Target};
use acsd_proto::Empty;
use acsd_proto::v1::{self, group_service_server::GroupService};
use acsd_state::{Change, Reader, Refusal};
use tonic::{Request, Response};

const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;

#[tonic::async_trait]
impl GroupService for Backend {
    async fn put_group(&self, request: Request<v1::PutGroupRequest>) -> Reply<v1::Group> {
        let v1::PutGroupRequest { group, devices, freeze, replace, request_id, validate_only } = request.into_inner();
        let v1::Group { name, description, filter, .. } = group.unwrap_or_default();
        let (name, request_id) = (checked_name(&name)?, RequestId::new(request_id)?);
        if description.len() > MAX_DESCRIPTION {
            return Err(Error::invalid("group.description", format!("it has over {MAX_DESCRIPTION} bytes")).into());
        }
        self.catch_up().await?;
        let (mut membership, warnings) = match filter {
            None => (Membership::Fixed(self.numbers(devices).await?), Vec::new()),
            Some(_) if !devices.is_empty() => {
                return Err(Error::invalid("devices", "a group has a filter or devices; give only one").into());
            }
            Some(filter) => (Membership::Dynamic(filter.clone()), self.check_paths(&scan::parse(&filter)?).await?),
        };
        let members = self.members(membership.clone()).await?;
        let device_count = Some(count(members.len()));
        if freeze {
            membership = Membership::Fixed(members);
        }
        let group = Group { name: name.clone(), description, membership };
        let answer = v1::Group { device_count, warnings, ..message(&group) };
        if !validate_only {
            self.change(request_id, &name, Change::PutGroup { group, replaces: replace }).await?;
        } else if !replace && self.group(&name).is_ok() {
            return Err(Error::refused(Refusal::GroupExists, name).into());
        }
        Ok(Response::new(answer))
    }

    async fn get_group(&self, request: Request<v1::GetGroupRequest>) -> Reply<v1::Group> {
        self.catch_up().await?;
        let group = self.group(&checked_name(&request.get_ref().name)?)?;
        let members = self.members(group.membership.clone()).await?;
        Ok(Response::new(v1::Group { device_count: Some(count(members.len())), ..message(&group) }))
    }

    async fn list_groups(&self, request: Request<v1::ListGroupsRequest>) -> Reply<v1::ListGroupsResponse> {
        let page = Page::<String>::new(&["groups"], request.get_ref().page_size, 100, &request.get_ref().page_token)?;
        self.catch_up().await?;
        let listing = self.work(move |backend| {
            let names = backend.view(|view| view.group_names(page.start.as_deref().unwrap_or(""), page.size + 1))?;
            page.fill(names.into_iter().filter_map(|name| match backend.group(&name) {
                Err(Error::Refused(..)) => None,
                group => Some(group.map(|group| (name, message(&group)))),
            }))
        });
        let (groups, next_page_token) = listing.await?;
        Ok(Response::new(v1::ListGroupsResponse { groups, next_page_token }))
    }

    async fn list_group_devices(
        &self,
        request: Request<v1::ListGroupDevicesRequest>,
    ) -> Reply<v1::ListDevicesResponse> {
        let v1::ListGroupDevicesRequest { name, page_size, page_token } = request.into_inner();
        let page = Page::<u32>::new(&["group", &name], page_size, 100, &page_token)?;
        let (name, from) = (checked_name(&name)?, page.start.unwrap_or(0));
        self.catch_up().await?;
        let group = self.view(|view| view.group(&name)).map_err(Error::from)?;
        let take = |row: acsd_state::Row<'_>| (row.number.0, devices::message(row));
        let found = match group.ok_or_else(|| Error::refused(Refusal::NoGroup, name))?.membership {
            Membership::Dynamic(filter) => self.find(scan::parse(&filter)?, from, page.size + 1, take).await?,
            Membership::Fixed(members) => self.view(|view| {
                members
                    .range(from..)
                    .filter_map(|device| view.row(DeviceNumber(device)))
                    .take(page.size + 1)
                    .map(take)
                    .collect()
            }),
        };
        let (devices, next_page_token) = page.fill(found.into_iter().map(Ok))?;
        Ok(Response::new(v1::ListDevicesResponse { devices, next_page_token, warnings: Vec::new() }))
    }

    async fn edit_group(&self, request: Request<v1::EditGroupRequest>) -> Reply<v1::Group> {
        let v1::EditGroupRequest { name, add_devices, remove_devices, request_id, validate_only } =
            request.into_inner();
        let (name, request_id) = (checked_name(&name)?, RequestId::new(request_id)?);
        self.catch_up().await?;
        let (add, remove) = (self.numbers(add_devices).await?, self.numbers(remove_devices).await?);
        if !add.is_disjoint(&remove) {
            return Err(Error::invalid("remove_devices", "one of them is also in add_devices; choose one").into());
        }
        let mut group = self.group(&name)?;
        let Membership::Fixed(members) = &mut group.membership else {
            return Err(Error::refused(Refusal::DynamicGroup, name).into());
        };
        *members = (&*members - &remove) | &add;
        if !validate_only {
            self.change(request_id, &name, Change::EditGroup { name: name.clone(), add, remove }).await?;
        }
        Ok(Response::new(message(&group)))
    }

    async fn delete_group(&self, request: Request<v1::DeleteGroupRequest>) -> Reply<Empty> {
        let v1::DeleteGroupRequest { name, request_id, validate_only } = request.into_inner();
        let (name, request_id) = (checked_name(&name)?, RequestId::new(request_id)?);
        self.catch_up().await?;
        if !validate_only {
            self.change(request_id, &name, Change::DeleteGroup(name.clone())).await?;
        } else if let Some(task) = self.group(&name).map(|_| self.view(|view| view.task_that_needs_group(&name)))? {
            return Err(Error::refused(Refusal::GroupInUse(task), name).into());
        }
        Ok(Response::new(Empty {}))
    }
}

impl Backend {
    /// A group, without the devices that have been deleted.
    fn group(&self, name: &str) -> Result<Group> {
        let group = self.view(|view| view.group(name))?.ok_or_else(|| Error::refused(Refusal::NoGroup, name))?;
        Ok(Group { membership: self.membership(&Target::Group(name.into()))?, ..group })
    }

    async fn numbers(&self, ids: Vec<String>) -> Result<DeviceSet> {
        self.work(move |backend| ids.iter().map(|id| backend.device(id.trim(), |_, row| Ok(row.number.0))).collect())
            .await
    }
}

fn message(group: &Group) -> v1::Group {
    let (filter, device_count) = match &group.membership {
        Membership::Dynamic(filter) => (Some(filter.clone()), None),
        Membership::Fixed(members) => (None, Some(count(members.len()))),
    };
    v1::Group {
        name: group.name.clone(),
        description: group.description.clone(),
        filter,
        device_count,
        warnings: Vec::new(),
    }
}

fn checked_name(name: &str) -> Result<String> {
    let name = name.trim();
    if (1..=MAX_NAME).contains(&name.chars().count()) && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
    {
        return Ok(name.into());
    }
    Err(Error::invalid(
        "name",
        format!("{:?} is no group name; use 1 to {MAX_NAME} letters, digits and - _ .", excerpt(name)),
    ))
}
