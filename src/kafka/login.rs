//! Keeps every client supplied with an OAUTHBEARER token, whether or not it is polled.

use std::{
    ffi::CString,
    sync::{Arc, Weak},
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tracing::warn;

use super::{
    Error,
    context::AsClient,
    ffi,
    tokens::{Issuer, Token},
};
use crate::{
    background,
    config::{Problem, Settings},
};

const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// Hands a token to one client, and says whether it took it. `None` once the client is gone.
type Recipient = Box<dyn Fn(&Token) -> Option<bool> + Send>;

pub struct Login {
    issuer: Issuer,
    /// Keys and values in turn.
    extensions: Arc<[CString]>,
    runtime: Handle,
    state: Mutex<(Option<Token>, Vec<Recipient>)>,
}

impl Login {
    /// Takes the settings of a log-in with tokens out of `options`, if they ask for one.
    pub fn take_from(options: &mut Settings, brokers: &str, runtime: &Handle) -> Result<Option<Arc<Self>>, Problem> {
        let Some(issuer) = Issuer::take_from(options, brokers)? else { return Ok(None) };
        let pair = |text: &str| {
            let (key, value) = text.split_once('=')?;
            Some([CString::new(key.trim()).ok()?, CString::new(value.trim()).ok()?])
        };
        let listed = options.take(EXTENSIONS).unwrap_or_default();
        let pairs: Option<Vec<_>> = listed.split_terminator(',').map(pair).collect();
        let pairs =
            pairs.ok_or_else(|| Problem::at(format!("kafka.options.{EXTENSIONS}"), "expected key=value,key=value"))?;
        let extensions = pairs.into_iter().flatten().collect();
        Ok(Some(Arc::new(Self { issuer, extensions, runtime: runtime.clone(), state: Mutex::default() })))
    }

    /// Gives the client a token now, and each later one for as long as it lives. Only the first call asks the issuer.
    pub fn serve<T: AsClient>(self: &Arc<Self>, client: &Arc<T>) -> Result<(), Error> {
        let (client, extensions) = (Arc::downgrade(client), self.extensions.clone());
        let recipient = move |token: &Token| {
            let end = token.end.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
            client.upgrade().map(|client| ffi::set_token(client.as_client(), &token.text, end, &extensions))
        };
        let (token, recipients) = &mut *self.state.lock();
        let token = match token {
            Some(token) => token,
            none => {
                let (first, login) = (none.insert(self.fetch()?), Arc::downgrade(self));
                let end = first.end;
                background::spawn(move || renew(&login, end));
                first
            }
        };
        if recipient(token) == Some(false) {
            return Err(Error::NoToken("the last one has expired, or it or an extension is not well formed".into()));
        }
        recipients.push(Box::new(recipient));
        Ok(())
    }

    fn fetch(&self) -> Result<Token, Error> {
        match self.runtime.block_on(self.issuer.issue()).map_err(Error::NoToken)? {
            token if token.end <= SystemTime::now() => {
                Err(Error::NoToken("by this machine's clock it has expired".into()))
            }
            token => Ok(token),
        }
    }
}

/// Renews at half of each token's life, which leaves the other half for an outage of the issuer.
fn renew(login: &Weak<Login>, mut end: SystemTime) {
    loop {
        thread::sleep((end.duration_since(SystemTime::now()).unwrap_or_default() / 2).max(RETRY_AFTER / 2));
        end = loop {
            let Some(login) = login.upgrade() else { return };
            match login.fetch() {
                Ok(fresh) => {
                    let (token, recipients) = &mut *login.state.lock();
                    recipients.retain(|recipient| recipient(&fresh).is_some());
                    break token.insert(fresh).end;
                }
                Err(error) => warn!("{error}; trying again"),
            }
            thread::sleep(RETRY_AFTER);
        };
    }
}
