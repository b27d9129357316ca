//! The application and admin services: each call becomes a command or a query for the engine.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use inorder_proto::internal::v1::call::Command;
use inorder_proto::internal::v1::reply::Kind as Reply;
use inorder_proto::internal::v1::{Account, Refusal};
use inorder_proto::rpc::{Ask, Method};
use inorder_proto::v1::{CommitRequest, SettleRequest};
use tokio::time::Instant;
use tonic::Status;

use super::budget::Budget;
use super::screen::Screen;
use super::unary;
use crate::net::connections::Caller;
use crate::net::tls::Role;
use crate::reporting::metrics::Metrics;
use crate::reporting::refusals;
use crate::route::Router;

pub struct QueueApi {
    pub router: Arc<Router>,
    pub metrics: Arc<Metrics>,
    pub budget: Arc<Budget>,
}

impl QueueApi {
    pub async fn serve(&self, method: &Method, request: Request) -> Result<Response, Status> {
        let account = Role::account_in(request.extensions());
        let caller = Caller::of(request.extensions()).cloned().unwrap_or_default();
        let admit = |length| self.budget.charge_request(method.name, length);
        let (request, _charge) = unary::read(request, admit).await?;
        Screen::of(method, request.len()).map_or(Ok(()), |screen| screen.check(&request))?;
        let ask = (method.decode)(request).map_err(|error| Status::internal(error.to_string()))?;
        let started = Instant::now();
        let reply = self.ask(ask, account, &caller).await;
        self.metrics.count_rpc(method.name, started, &reply);
        let frame = (method.frame)(reply?).ok_or_else(refusals::unexpected_outcome)?;
        Ok(unary::respond(self.budget.charged(method.name, caller, frame)))
    }

    async fn ask(
        &self,
        ask: Ask,
        account: Option<Account>,
        caller: &Caller,
    ) -> Result<Reply, Refusal> {
        let command = match ask {
            Ask::Call(command) => command,
            Ask::Query(query) => return Box::pin(self.router.query(query, account)).await,
        };
        let has_room = || self.budget.room_for_deliveries(caller);
        // Checked before too, since what a call settles cannot be taken back.
        if let Command::Receive(_)
        | Command::Settle(SettleRequest { then_receive: Some(_), .. })
        | Command::Commit(CommitRequest { then_receive: Some(_), .. }) = command
        {
            has_room()?;
        }
        let accept = |reply: &Reply| match reply {
            Reply::Receive(got) if !got.deliveries.is_empty() => has_room(),
            _ => Ok(()),
        };
        self.router.call(command, account, accept).await
    }
}
