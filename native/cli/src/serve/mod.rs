//! `faro serve`: the engine as a node's daemon. It serves what its supervisor tells it to, and ends
//! when their pipe closes.

mod pipe;
mod registry;
mod settings;

use std::sync::Arc;

use anyhow::Result;
use faro_engine::Engine;
use faro_proto::supervision::{Answer, Order};
use pipe::Pipe;
use registry::Registry;
pub use settings::{DEFAULT_PORT, Settings};

use crate::status;

pub fn run(settings: &Settings) -> Result<()> {
    let mut pipe = Pipe::open()?;
    if !pipe.greet()? {
        return Ok(());
    }
    let registry = Arc::new(Registry::new());
    let mut replayed = Ok(false);
    let engine = Arc::new(Engine::start_after(settings.config(), |engine| {
        replayed = replay(&mut pipe, &registry, engine);
    })?);
    let outcome = match replayed {
        Ok(true) => serve(&mut pipe, &registry, &engine),
        other => other.map(drop),
    };
    engine.stop();
    outcome
}

/// Takes the state that the supervisor has. Returns whether it then said to serve.
fn replay(pipe: &mut Pipe, registry: &Registry, engine: &Engine) -> Result<bool> {
    loop {
        match pipe.order()? {
            None => return Ok(false),
            Some(Order::Serve) => return Ok(true),
            Some(order) => pipe.answer(in_words(registry.change(engine, order)))?,
        }
    }
}

fn serve(pipe: &mut Pipe, registry: &Arc<Registry>, engine: &Arc<Engine>) -> Result<()> {
    let address = engine.peer().address;
    let shared = (Arc::clone(registry), Arc::clone(engine));
    if let Err(error) = status::publish(address.port(), move || shared.0.status(&shared.1)) {
        log::warn!("faro status will not reach this daemon: {error}");
    }
    log::info!("serving on {address} by {}", engine.description());
    pipe.answer(Ok((u32::from(address.port()), std::process::id())))?;
    while let Some(order) = pipe.order()? {
        match order {
            // A hung reactor ends the daemon, for its supervisor to start another.
            Order::Count => {
                pipe.answer(Ok(registry.status(engine).map_or_else(die, |it| it.counters)))?
            }
            order => pipe.answer(in_words(registry.change(engine, order)))?,
        }
    }
    Ok(())
}

/// Without stopping the engine, which would wait for its reactor.
fn die<T>(error: anyhow::Error) -> T {
    log::error!("{error}");
    std::process::exit(1)
}

fn in_words(outcome: Result<()>) -> Answer<()> {
    outcome.map_err(|error| format!("{error:#}"))
}
