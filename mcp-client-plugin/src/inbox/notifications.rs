//! Hands on a server's notifications: to the row, to all of the host's clients, or to one caller.

use cordis_sharing::BACKGROUND_OPTION;
use host_abi::Progress;
use mcp_wire::protocol::{meta, method};
use mcp_wire::{Message, json};

use super::requests::Purpose;
use super::{Inbox, Source};
use crate::failure::Failure;
use crate::raw_meta;

impl Inbox {
    pub(super) fn take_notification(&self, notification: &Message, source: Source) {
        let method = notification.method();
        let params = notification.body();
        match &*method {
            method::PROGRESS => self.take_progress(params),
            method::CANCELLED => self.take_cancellation(params),
            method::TOOLS_CHANGED => {
                self.tools_changed.send_replace(());
                // The clients of a background host apply the guards, so they must know before the new list is there.
                if self.runtime.option(BACKGROUND_OPTION).is_some() {
                    self.tell_row(&method, params);
                }
            }
            method::LISTENING => self.take_acknowledgement(params),
            method::PROMPTS_CHANGED => {
                self.prompts_changed.send_replace(());
                self.tell_row(&method, params);
            }
            method::RESOURCES_CHANGED => {
                self.resources_changed.send_replace(());
                self.tell_row(&method, params);
            }
            method::RESOURCE_UPDATED => self.tell_row(&method, params),
            method::TASK_STATUS | method::TASK_CHANGED => {
                let id = json::get(params, &["taskId"]).and_then(json::unquote).unwrap_or_default();
                if !self.state.lock().recipients.is_our_task(&id) {
                    self.tell_row(&method, params);
                }
            }
            method::LOG => {
                self.log.write("says", params);
                self.tell_caller(notification, source);
            }
            method::ELICITATION_COMPLETE => {
                let id = json::get(params, &["elicitationId"]).and_then(json::unquote).unwrap_or_default();
                let recipient = self.state.lock().recipients.take_elicitation(&id);
                match recipient {
                    Some(recipient) => recipient.caller.notify(&method, params),
                    None => self.tell_caller(notification, source),
                }
            }
            _ => self.tell_caller(notification, source),
        }
    }

    /// The id of our own subscription means nothing to a client.
    fn tell_row(&self, method: &str, params: &str) {
        if let Some(row) = &self.row {
            row.notify(method, &raw_meta::without(params, &[meta::SUBSCRIPTION_ID]));
        }
    }

    fn tell_caller(&self, notification: &Message, source: Source) {
        let recipient = self.recipient_of(notification, source);
        if let Some(recipient) = recipient.filter(|recipient| recipient.caller.takes_messages()) {
            let method = notification.method();
            let mut params = recipient.params_for_caller(notification.body());
            if method == method::LOG {
                // Servers log their own keys, and clients write what they get to their logs.
                let mask = |text: &str| Some(host_abi::redact(text)).filter(|masked| masked != text);
                params = json::map_strings_and_numbers(&params, mask).into_owned().into();
            }
            recipient.caller.notify(&method, &raw_meta::without(&params, &[meta::SUBSCRIPTION_ID]));
        }
    }

    fn take_acknowledgement(&self, params: &str) {
        let id = json::get(params, &["_meta", meta::SUBSCRIPTION_ID]).and_then(request_id);
        let acknowledged = id.and_then(|id| self.state.lock().requests.get(&id)?.acknowledged.clone());
        if let Some(acknowledged) = acknowledged {
            acknowledged.send_replace(Some(params.into()));
        }
    }

    /// Our progress tokens are the ids of their requests.
    fn take_progress(&self, params: &str) {
        let Some(id) = json::get(params, &[meta::PROGRESS_TOKEN]).and_then(request_id) else { return };
        let state = self.state.lock();
        let of_request = state.requests.get(&id).and_then(|waiter| Some(waiter.origin.as_ref()?.caller.clone()));
        let of_task = if of_request.is_none() { state.recipients.task_created_by(id) } else { None };
        drop(state);
        let (caller, params) = match (of_request, of_task) {
            (Some(caller), _) => (caller, params.into()),
            (None, Some(recipient)) => (recipient.caller.clone(), recipient.params_for_caller(params)),
            (None, None) => return,
        };
        if caller.takes_messages() {
            caller.notify(method::PROGRESS, &params);
        } else if let Ok(progress) = serde_json::from_str::<Progress>(&params) {
            caller.progress(&progress);
        }
    }

    /// A legacy server withdraws a request of its own this way, and a modern one ends our subscription.
    fn take_cancellation(&self, params: &str) {
        let [Some(id)] = json::members(params, ["requestId"]) else { return };
        if self.state.lock().questions.withdraw(id) {
            return;
        }
        let Ok(id) = id.parse() else { return };
        if self.state.lock().requests.get(&id).is_some_and(|waiter| waiter.purpose == Purpose::Subscription) {
            self.settle(id, Err(Failure::Lost("the server ended the subscription".into())));
        }
    }
}

/// Reads one of our ids, which some servers hand back as a string.
fn request_id(json: &str) -> Option<u64> {
    json.trim_matches('"').parse().ok()
}
