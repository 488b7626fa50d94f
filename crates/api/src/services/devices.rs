//! `DeviceService`

use super::{Reply, parameters};
use crate::backend::{Backend, RequestId};
use crate::convert::{self, count, timestamp};
use crate::error::{Error, Result, excerpt};
use crate::page::Page;
use crate::scan;
use acsd_model::{Mac, MacSource, WakeLogin};
use acsd_proto::Empty;
use acsd_proto::v1::{self, device_service_server::DeviceService};
use acsd_state::{Change, MAX_TAGS, Refusal, Row};
use std::cmp::Reverse;
use tonic::{Request, Response};

/// No device has a longer id, so one that is longer is kept out of the log.
const MAX_ID_LENGTH: usize = 16 * 1024;
const MAX_TAG_LENGTH: usize = 64;
/// TR-069's bound on either half of a login.
const MAX_LOGIN_LENGTH: usize = 256;

#[tonic::async_trait]
impl DeviceService for Backend {
    async fn list_devices(&self, request: Request<v1::ListDevicesRequest>) -> Reply<v1::ListDevicesResponse> {
        let request = request.into_inner();
        let filter = scan::parse(&request.filter)?;
        let page = Page::<u32>::new(&["devices", &request.filter], request.page_size, 100, &request.page_token)?;
        self.catch_up().await?;
        let warnings = if page.start.is_none() { self.check_paths(&filter).await? } else { Vec::new() };
        let found =
            self.find(filter, page.start.unwrap_or(0), page.size + 1, |row| (row.number.0, message(row))).await?;
        let (devices, next_page_token) = page.fill(found.into_iter().map(Ok))?;
        Ok(Response::new(v1::ListDevicesResponse { devices, next_page_token, warnings }))
    }

    async fn count_devices(&self, request: Request<v1::CountDevicesRequest>) -> Reply<v1::CountDevicesResponse> {
        let filter = scan::parse(&request.get_ref().filter)?;
        self.catch_up().await?;
        let found = self.find(filter.clone(), 0, usize::MAX, |_| ()).await?;
        let warnings = self.check_paths(&filter).await?;
        Ok(Response::new(v1::CountDevicesResponse { count: count(found.len()), warnings }))
    }

    async fn get_device(&self, request: Request<v1::GetDeviceRequest>) -> Reply<v1::Device> {
        self.catch_up().await?;
        Ok(Response::new(self.device(&request.get_ref().id, |_, row| Ok(message(row)))?))
    }

    async fn update_device(&self, request: Request<v1::UpdateDeviceRequest>) -> Reply<v1::Device> {
        let request = request.into_inner();
        let (id, request_id) = (&request.id, RequestId::new(request.request_id)?);
        let (add_tags, remove_tags) = (tags("add_tags", request.add_tags)?, tags("remove_tags", request.remove_tags)?);
        if let Some(both) = add_tags.iter().find(|tag| remove_tags.contains(tag)) {
            return Err(Error::invalid("remove_tags", format!("{both:?} is also in add_tags; choose one")).into());
        }
        let mac =
            request.mac.map(|mac| mac.parse::<Mac>()).transpose().map_err(|cause| Error::invalid("mac", cause))?;
        let login = request.connection_request_login.map(checked_login).transpose()?;

        let vault = self.catch_up().await?;
        let (mut device, activity) = self.device(id, |_, row| Ok((row.device.clone(), *row.activity)))?;
        if request.validate_only {
            device.tags.retain(|tag| !remove_tags.contains(tag));
            device.tags.extend(add_tags);
            device.tags.sort();
            device.tags.dedup();
            device.mac = mac.map(|mac| (mac, MacSource::Operator)).or(device.mac);
            if device.tags.len() > MAX_TAGS {
                return Err(Error::refused(Refusal::TooManyTags, id).into());
            }
            return Ok(Response::new(convert::device::device(&device, &activity)));
        }
        let wake_login =
            login.map(|login| WakeLogin::new(&vault, &device.id, Some(login.username), Some(login.password)));
        let change = Change::UpdateDevice { device: id.clone(), add_tags, remove_tags, mac, wake_login };
        self.change(request_id, id, change).await?;
        Ok(Response::new(self.device(id, |_, row| Ok(message(row)))?))
    }

    async fn delete_device(&self, request: Request<v1::DeleteDeviceRequest>) -> Reply<Empty> {
        let v1::DeleteDeviceRequest { id, request_id, validate_only } = request.into_inner();
        let request_id = RequestId::new(request_id)?;
        self.catch_up().await?;
        if validate_only || id.len() > MAX_ID_LENGTH {
            self.device(&id, |_, _| Ok(()))?;
        } else {
            // Not looked up first: if it is gone, that may be the work of this very request, sent before.
            self.change(request_id, &id, Change::DeleteDevice(id.clone())).await?;
        }
        Ok(Response::new(Empty {}))
    }

    async fn list_parameters(&self, request: Request<v1::ListParametersRequest>) -> Reply<v1::ListParametersResponse> {
        let vault = self.catch_up().await?;
        Ok(Response::new(self.work(move |backend| parameters::list(backend, &vault, request.get_ref())).await?))
    }

    async fn list_refused_logins(
        &self,
        _: Request<v1::ListRefusedLoginsRequest>,
    ) -> Reply<v1::ListRefusedLoginsResponse> {
        let mut logins = (self.refused_logins)();
        logins.sort_by_key(|login| Reverse(login.last_at));
        let logins = logins.into_iter().map(|login| v1::RefusedLogin {
            address: login.address.to_canonical().to_string(),
            device: login.device.unwrap_or_default(),
            username: login.username.unwrap_or_default(),
            reason: login.reason,
            attempts: count(login.attempts),
            last_time: Some(timestamp(login.last_at)),
        });
        Ok(Response::new(v1::ListRefusedLoginsResponse { refused_logins: logins.collect() }))
    }
}

pub(super) fn message(row: Row<'_>) -> v1::Device {
    convert::device::device(row.device, row.activity)
}

fn tags(field: &'static str, tags: Vec<String>) -> Result<Vec<String>> {
    if tags.len() > MAX_TAGS {
        return Err(Error::invalid(field, Refusal::TooManyTags));
    }
    let tags: Vec<_> = tags.iter().map(|tag| tag.trim().to_owned()).collect();
    let is_allowed = |c: char| c.is_alphanumeric() || "-_.:/=@+".contains(c);
    match tags.iter().find(|tag| !(1..=MAX_TAG_LENGTH).contains(&tag.chars().count()) || !tag.chars().all(is_allowed)) {
        Some(tag) => {
            let remedy = format!("use 1 to {MAX_TAG_LENGTH} letters, digits and - _ . : / = @ +");
            Err(Error::invalid(field, format!("{:?} is no tag; {remedy}", excerpt(tag))))
        }
        None => Ok(tags),
    }
}

fn checked_login(login: v1::Login) -> Result<v1::Login> {
    let is_sound = |half: &String| half.chars().count() <= MAX_LOGIN_LENGTH && !half.contains(char::is_control);
    if login.username.is_empty() || !is_sound(&login.username) || !is_sound(&login.password) {
        let remedy =
            format!("give a user name and a password, each of one line and at most {MAX_LOGIN_LENGTH} characters");
        return Err(Error::invalid("connection_request_login", remedy));
    }
    Ok(login)
}
