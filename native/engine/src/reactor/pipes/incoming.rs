//! Pipes that peers opened, and the slots granted to them.

use faro_memory::Slot;
use faro_proto::frame::Violation;
use faro_proto::pipe::{ReceiverFrame, Receiving, SenderFrame};
use faro_proto::{LinkId, Tag};
use faro_transport::link::{LinkError, Received};

use crate::reactor::Reactor;
use crate::reactor::links::Role;

#[derive(Default)]
pub(super) struct Incoming {
    receiving: Receiving,
    slot: Option<Slot>,
}

impl Reactor {
    /// Makes a pipe of a link whose first frame asks for that.
    pub(in crate::reactor) fn accept_pipe(&mut self, id: LinkId) -> Result<(), LinkError> {
        let Some(entry) = self.links.for_writing(id) else { return Ok(()) };
        let admitted = self.shared.pipe_user.get().map(|(application, _)| application.id);
        if !matches!(&entry.role, Role::Server(application, ..) if Some(application.id) == admitted)
        {
            let cause = "this engine takes no messages or multicasts";
            entry.link.send(&ReceiverFrame::Refused(cause.into()));
            entry.link.flush()?;
            return Err(Violation::new(format!("a pipe, but {cause}")).into());
        }
        entry.role = Role::PipeFrom;
        entry.link.expect_long_frames();
        self.responder.link_closed(id);
        self.pipes.incoming.insert(id, Incoming::default());
        // The first frame must be short, which the reason for having no fabric may not be.
        self.links.send(id, &ReceiverFrame::Ack(0));
        Ok(())
    }

    /// Takes one frame off a link. Returns whether there was one.
    pub(in crate::reactor) fn receive_from_pipe(&mut self, id: LinkId) -> Result<bool, LinkError> {
        let (Some(entry), Some(pipe), Some((_, user))) =
            (self.links.get(id), self.pipes.incoming.get_mut(&id), self.shared.pipe_user.get())
        else {
            return Ok(false);
        };
        let Some(Received::Frame(frame)) = entry.link.receive()? else { return Ok(false) };
        entry.heard = self.now;
        let mut answer = None;
        match frame {
            SenderFrame::Record(number, record) => {
                let counters = &self.shared.counters;
                counters.messages_socket_bytes.add(record.len() as u64);
                counters.messages_encrypted_bytes.add(record.len() as u64);
                pipe.receiving.accept(number, &record, &mut |record| user.received(record))?;
                answer = pipe.receiving.poll();
            }
            SenderFrame::Ping(count) => answer = Some(pipe.receiving.ping(count)),
            SenderFrame::Reroute { fabric } => {
                self.retire_slot(id);
                if fabric {
                    self.grant_slot(id);
                }
            }
            SenderFrame::End => {
                drop(self.take_slot(id));
                return Err(LinkError::Closed);
            }
        }
        answer.into_iter().for_each(|answer| self.links.send(id, &answer));
        Ok(true)
    }

    /// A fabric write has landed. Returns whether it was in a pipe's slot.
    pub(in crate::reactor) fn landed_in_pipe(&mut self, tag: Tag) -> bool {
        let Some(&id) = self.pipes.grantees.get(&tag.slot_index()) else { return false };
        self.on_link(id, |reactor, id| {
            let (Some(entry), Some(Incoming { receiving, slot: Some(slot) }), Some((_, user))) = (
                reactor.links.get(id),
                reactor.pipes.incoming.get_mut(&id),
                reactor.shared.pipe_user.get(),
            ) else {
                return Ok(());
            };
            let (cipher, counters) = (entry.link.chunk_cipher(), &reactor.shared.counters);
            receiving.land(slot, tag, cipher.as_deref(), &mut |record| {
                counters.messages_fabric_bytes.add(record.len() as u64);
                if cipher.is_some() {
                    counters.messages_encrypted_bytes.add(record.len() as u64);
                }
                user.received(record)
            })?;
            receiving.poll().into_iter().for_each(|answer| reactor.links.send(id, &answer));
            Ok(())
        });
        true
    }

    fn grant_slot(&mut self, id: LinkId) {
        let (pool, pipes) = (&self.shared.inbound, &mut self.pipes);
        let Some(pipe) = pipes.incoming.get_mut(&id) else { return };
        let restart = pipe.receiving.restart();
        let may_take = pipes.grantees.len() + pipes.retired.len() < pool.capacity() / 4;
        let grant = self.fabric.card().and_then(|card| {
            // Half of the fetches' reserve stays theirs, or one that is being pulled could starve.
            let slot = may_take.then(|| pool.take_leaving(pool.capacity() / 8)).flatten();
            let slot = slot.ok_or("it has no slot to spare; raise spark.shuffle.faro.memory")?;
            let slot = pipe.slot.insert(slot).index();
            pipes.grantees.insert(slot, id);
            Ok(ReceiverFrame::Grant { card, slot })
        });
        self.links.send(id, &restart);
        self.links.send(id, &grant.unwrap_or_else(ReceiverFrame::NoFabric));
    }

    pub(super) fn regrant_slots(&mut self) {
        for id in self.pipes.grantees.values().copied().collect::<Vec<_>>() {
            drop(self.take_slot(id));
            self.grant_slot(id);
        }
    }

    fn take_slot(&mut self, id: LinkId) -> Option<Slot> {
        let slot = self.pipes.incoming.get_mut(&id)?.slot.take()?;
        self.pipes.grantees.remove(&slot.index());
        Some(slot)
    }

    fn retire_slot(&mut self, id: LinkId) {
        let slot = self.take_slot(id);
        self.pipes.retired.extend(slot.map(|slot| (self.now, slot)));
    }

    pub(in crate::reactor) fn incoming_pipe_closed(&mut self, id: LinkId) {
        self.retire_slot(id);
        self.pipes.incoming.remove(&id);
    }
}
