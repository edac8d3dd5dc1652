//! The operator's own namespace, where that is not the proxies'. Its Secrets and Deployments are cached as kinds of their own.

use tailkeeper_engine::{ApiResource, Kind};

use crate::base::Settings;

const SECRET: Kind = Kind(&ApiResource { alias: Some("OwnSecret"), ..*Kind::SECRET.0 });

const DEPLOYMENT: Kind = Kind(&ApiResource { alias: Some("OwnDeployment"), ..*Kind::DEPLOYMENT.0 });

/// The kinds that are read there, and what each is cached as.
const KINDS: [(Kind, Kind); 2] = [(Kind::SECRET, SECRET), (Kind::DEPLOYMENT, DEPLOYMENT)];

/// The kind of which this may be the second cache.
pub fn plain(kind: Kind) -> Kind {
    KINDS.iter().find(|(_, own)| *own == kind).map_or(kind, |(plain, _)| *plain)
}

/// What the objects of this kind in the operator's own namespace are cached as.
pub fn kind(settings: &Settings, kind: Kind) -> Kind {
    KINDS.iter().find(|(plain, _)| *plain == kind && settings.has_own_namespace()).map_or(kind, |(_, own)| *own)
}
