//! The calls on devices.

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::client::{Client, DeletionPermit, Route, found};
use super::error::{Error, ErrorKind};
use super::listing::ListedDevice;
use super::scopes::Scope;
use super::transport::unusable_answer;
use super::types::{Device, DeviceId, MachineKey, or_default};

pub(super) const DEVICES: &[&str] = &["tailnet", "-", "devices"];
const WITH_ROUTES: &[(&str, &str)] = &[("fields", "all")];

const GET_DEVICE: &Route = &Route::new(Method::GET, "get_device", "read a device", Scope::Devices);
pub(super) const LIST_DEVICES: &Route = &Route::new(Method::GET, "list_devices", "list devices", Scope::Devices);
const SET_DEVICE_TAGS: &Route = &Route::new(Method::POST, "set_device_tags", "set a device's tags", Scope::Devices);
const SET_DEVICE_NAME: &Route = &Route::new(Method::POST, "set_device_name", "rename a device", Scope::Devices);
const DELETE_DEVICE: &Route = &Route::new(Method::DELETE, "delete_device", "delete a device", Scope::Devices);

impl Client {
    pub async fn get_device(&self, id: &DeviceId) -> Result<Option<Device>, Error> {
        let reply = self.send(GET_DEVICE, &["device", id.as_str()], None).await?;
        reply.map(|reply| reply.json(GET_DEVICE.call)).transpose()
    }

    /// Reads one device in the form that [`Self::list_devices`] gives, which says how it is doing.
    pub async fn get_listed_device(&self, id: &DeviceId) -> Result<Option<ListedDevice>, Error> {
        self.get_one(id, &[]).await
    }

    /// Reads one device in the form that [`Self::list_devices_with_routes`] gives.
    pub async fn get_device_with_routes(&self, id: &DeviceId) -> Result<Option<ListedDevice>, Error> {
        self.get_one(id, WITH_ROUTES).await
    }

    async fn get_one(&self, id: &DeviceId, query: &[(&str, &str)]) -> Result<Option<ListedDevice>, Error> {
        let Some(reply) = self.send_with_query(GET_DEVICE, &["device", id.as_str()], query, None).await? else {
            return Ok(None);
        };
        let mut device: ListedDevice = reply.json(GET_DEVICE.call)?;
        device.read_at = reply.date;
        Ok(Some(device))
    }

    /// The devices that logged in with this key.
    pub async fn find_devices(&self, machine: &MachineKey) -> Result<Vec<DeviceId>, Error> {
        let devices = self.list_where("machineKey", machine.as_str(), |device| &device.machine_key).await?;
        Ok(devices.iter().filter_map(ListedDevice::id).collect())
    }

    /// The device with this name, in the form of [`ListedDevice::name`].
    pub async fn find_device_named(&self, name: &str) -> Result<Option<ListedDevice>, Error> {
        Ok(self.list_where("name", name, |device| &device.name).await?.pop())
    }

    /// Fails if devices cannot be listed. The filter matches next to nothing, which spares us the list.
    pub async fn try_listing_devices(&self) -> Result<(), Error> {
        self.list(&[("hostname", "tailkeeper-probe")]).await?;
        Ok(())
    }

    /// Every device, without its routes.
    pub async fn list_devices(&self) -> Result<Vec<ListedDevice>, Error> {
        self.list(&[]).await
    }

    /// Every device, with its routes. That is several times as much, as each device's connectivity comes with them.
    pub async fn list_devices_with_routes(&self) -> Result<Vec<ListedDevice>, Error> {
        self.list(WITH_ROUTES).await
    }

    /// The devices whose `field` has this value. Headscale ignores the filter, so it is applied here too.
    async fn list_where(
        &self,
        field: &str,
        value: &str,
        value_of: fn(&ListedDevice) -> &String,
    ) -> Result<Vec<ListedDevice>, Error> {
        let mut devices = self.list(&[(field, value)]).await?;
        devices.retain(|device| value_of(device) == value);
        Ok(devices)
    }

    /// An answer that has no list fails, as it must not pass for an empty tailnet.
    async fn list(&self, query: &[(&str, &str)]) -> Result<Vec<ListedDevice>, Error> {
        #[derive(Deserialize)]
        struct List {
            #[serde(deserialize_with = "or_default")]
            devices: Vec<ListedDevice>,
        }
        let reply = found(LIST_DEVICES, self.send_with_query(LIST_DEVICES, DEVICES, query, None).await?)?;
        let List { mut devices } = reply.json(LIST_DEVICES.call)?;
        for device in &mut devices {
            device.read_at = reply.date;
        }
        let has_ids = devices.is_empty() || devices.iter().any(|device| device.id().is_some());
        if has_ids { Ok(devices) } else { Err(unusable_answer(LIST_DEVICES.call)) }
    }

    pub async fn set_device_tags(&self, id: &DeviceId, tags: &[String]) -> Result<(), Error> {
        self.require(SET_DEVICE_TAGS, &["device", id.as_str(), "tags"], Some(&json!({ "tags": tags }))).await.map(drop)
    }

    /// Has the device's name follow its hostname again. Headscale cannot, and is given the name itself.
    pub async fn reset_device_name(&self, id: &DeviceId, hostname: &str) -> Result<(), Error> {
        let (path, reset, named) =
            (["device", id.as_str(), "name"], json!({ "name": "" }), json!({ "name": hostname }));
        match self.require(SET_DEVICE_NAME, &path, Some(&reset)).await {
            Err(error) if error.kind() == ErrorKind::Other => self.require(SET_DEVICE_NAME, &path, Some(&named)).await,
            reply => reply,
        }
        .map(drop)
    }
}

impl DeletionPermit {
    /// Succeeds when the device is already gone.
    pub async fn delete_device(self, id: &DeviceId) -> Result<(), Error> {
        self.delete(DELETE_DEVICE, &["device", id.as_str()]).await
    }
}
