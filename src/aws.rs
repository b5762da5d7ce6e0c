//! AWS credentials from the SDK's usual chain: the environment, profiles and SSO, web identity, and the roles of
//! containers and instances. S3 and Amazon MSK both sign with them.

use std::time::{Duration, SystemTime};

use aws_config::{SdkConfig, profile::ProfileFileCredentialsProvider};
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use tokio::sync::Mutex;

/// A signature must not outlive its credentials by much, so they are renewed this early.
const RENEW_BEFORE: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub struct Account {
    pub settings: SdkConfig,
    credentials: Mutex<Option<Credentials>>,
}

#[derive(Debug, thiserror::Error)]
#[error("found no AWS credentials: {0}")]
pub struct NoCredentials(String);

impl Account {
    /// A region that is known saves asking the instance for its own.
    pub async fn load(profile: Option<&str>, region: Option<String>) -> Self {
        let mut loader = aws_config::from_env();
        if let Some(profile) = profile {
            // In the usual chain, keys in the environment would come before it.
            let credentials = ProfileFileCredentialsProvider::builder().profile_name(profile).build();
            loader = loader.profile_name(profile).credentials_provider(credentials);
        }
        if let Some(region) = region {
            loader = loader.region(aws_config::Region::new(region));
        }
        Self { settings: loader.load().await, credentials: Mutex::default() }
    }

    pub async fn credentials(&self) -> Result<Credentials, NoCredentials> {
        let mut cached = self.credentials.lock().await;
        let lasts = |known: &&Credentials| known.expiry().is_none_or(|end| end > SystemTime::now() + RENEW_BEFORE);
        if let Some(known) = cached.as_ref().filter(lasts) {
            return Ok(known.clone());
        }
        let provider = self.settings.credentials_provider().expect("the usual chain was not turned off");
        let fresh = provider.provide_credentials().await;
        Ok(cached.insert(fresh.map_err(|error| NoCredentials(format!("{:#}", anyhow::Error::from(error))))?).clone())
    }
}
