use std::path::PathBuf;

/// No message holds key material.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not permitted to {action}; grant it as the ClusterRole and Role `tailkeeper` of deploy/install.yaml do")]
    Forbidden { action: String },
    #[error("cannot {action}: {cause}")]
    Api { action: String, cause: String },
    #[error("another writer got there first")]
    Conflict,
    #[error("{secret} holds someone else's data, so tailkeeper will not keep its CA there; delete or rename it")]
    ForeignSecret { secret: String },
    #[error("no webhook configuration is named {name}, so nothing is checked; install the chart or install.yaml")]
    NoConfiguration { name: String },
    #[error("cannot serve {}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("cannot make a certificate: {0}")]
    Issue(String),
}

impl Error {
    pub(crate) fn api(action: String, error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Conflict,
            kube::Error::Api(status) if status.code == 403 && status.message.contains(" cannot ") => {
                Self::Forbidden { action }
            }
            kube::Error::Api(status) => Self::Api { action, cause: status.message },
            // The parser's message may quote the Secret.
            kube::Error::SerdeError(_) => Self::Api { action, cause: "the answer cannot be decoded".to_owned() },
            other => Self::Api { action, cause: other.to_string() },
        }
    }

    pub(crate) fn needs_a_person(&self) -> bool {
        matches!(self, Self::Forbidden { .. } | Self::ForeignSecret { .. })
    }
}

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Self {
        Self::Issue(error.to_string())
    }
}

/// Logs a fault when it begins and not on each retry.
#[derive(Default)]
pub(crate) struct Complaint(Option<String>);

impl Complaint {
    pub fn raise(&mut self, error: &Error) {
        let text = error.to_string();
        if self.0.as_ref() != Some(&text) {
            tracing::warn!("webhook certificate: {text}");
            self.0 = Some(text);
        }
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }
}
