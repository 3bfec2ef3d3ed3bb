//! Opening an endpoint, and what libfabric does to its process.

use std::{env, fs, process, thread};

use faro_transport::fabric::{Config, rdma_port_is_active};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use crate::node::*;
use crate::process::{alone, status};

#[test]
fn reopening_on_another_thread_changes_the_card_and_leaks_no_descriptor() {
    alone(&[], || {
        let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
        let cycle = || {
            let [mut writer, mut reader] =
                thread::spawn(|| [(); 2].map(|()| Node::new(1, PAGE))).join().unwrap();
            let to = writer.target(&reader);
            writer.write(to, PAGE, 0, 1);
            drive([&mut writer, &mut reader], |[_, reader]| reader.landed == [1]);
            reader.endpoint.card().to_vec()
        };
        let first = cycle();
        let open = descriptors();
        (0..3).for_each(|_| assert_ne!(cycle(), first));
        assert_eq!(descriptors(), open);
    });
}

#[test]
fn signal_handlers_are_left_as_they_were() {
    // These ask the libraries behind libfabric to install handlers.
    alone(&[("HFI_BACKTRACE", "1".as_ref()), ("PSM3_BACKTRACE", "1".as_ref())], || {
        let before = (status("SigCgt"), status("SigIgn"));
        let _node = Node::new(1, PAGE);
        assert_eq!((status("SigCgt"), status("SigIgn")), before);
    });
}

#[test]
fn the_users_own_settings_are_kept() {
    alone(&[("FI_UNIVERSE_SIZE", "77".as_ref())], || {
        let _node = Node::new(1, PAGE);
        assert_eq!(env::var("FI_MR_CACHE_MAX_COUNT").unwrap(), "0");
        assert_eq!(env::var("FI_UNIVERSE_SIZE").unwrap(), "77");
    });
}

#[test]
fn a_library_that_does_not_load_is_named_with_its_remedy() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("libfabric.so.1"), "not a library").unwrap();
    alone(&[("LD_LIBRARY_PATH", directory.path().as_ref())], || {
        let error = Node::open(&config(), 1, PAGE).err().unwrap().to_string();
        assert!(error.contains("libfabric.so.1") && error.contains("install"), "{error}");
    });
}

#[test]
fn an_unknown_provider_is_refused_by_name() {
    let config = Config { provider: "shm".into(), ..config() };
    let error = Node::open(&config, 1, PAGE).err().unwrap().to_string();
    assert!(error.contains("\"shm\"") && error.contains("verbs, efa or tcp"), "{error}");
}

#[test]
fn an_address_that_is_not_this_hosts_is_refused_by_name() {
    // Reserved for documentation, and only ever bound here.
    let config = Config { address: Some("198.51.100.1".parse().unwrap()), ..config() };
    let error = Node::open(&config, 1, PAGE).err().unwrap().to_string();
    assert!(error.contains("198.51.100.1"), "{error}");
}

#[test]
fn the_process_can_exit_while_another_thread_is_writing() {
    alone(&[], || {
        let (started, wait) = std::sync::mpsc::channel();
        thread::spawn(move || {
            let (mut writer, mut reader) = (Node::new(4, PAGE), Node::new(4, PAGE));
            let to = writer.target(&reader);
            drive([&mut writer, &mut reader], |[writer, reader]| {
                reader.landed.drain(..).for_each(|_| started.send(()).unwrap());
                (0..writer.outbound.available()).for_each(|_| writer.write(to, PAGE, 0, 0));
                false
            });
        });
        wait.recv().unwrap();
        process::exit(0);
    });
}

#[test]
#[ignore = "needs an RDMA device"]
fn with_no_address_the_first_active_port_is_used() {
    assert!(rdma_port_is_active());
    let config = Config { address: None, ..config() };
    let [mut writer, mut reader] = [(); 2].map(|()| Node::open(&config, 1, PAGE).unwrap());
    let to = writer.target(&reader);
    writer.write(to, PAGE, 0, 3);
    drive([&mut writer, &mut reader], |[_, reader]| reader.landed == [3]);
    assert_eq!(*reader.inbox[0], pattern(3, PAGE));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_low_memlock_limit_is_named_and_the_amount_asked_for_is_enough() {
    alone(&[], || {
        let mut sets = capabilities(None).unwrap();
        sets.effective -= CapabilitySet::IPC_LOCK;
        set_capabilities(None, sets).unwrap();
        let maximum = getrlimit(Resource::Memlock).maximum;
        let limit = |kib: u64| {
            setrlimit(Resource::Memlock, Rlimit { current: Some(kib << 10), maximum }).unwrap();
        };

        limit(64);
        let error = Node::open(&config(), 4, SLOT).err().unwrap().to_string();
        assert!(
            error.contains("memlock limit is 64 KiB") && error.contains("ulimit -l"),
            "{error}"
        );

        let needed = error.split("needs to pin ").nth(1).unwrap().split(' ').next().unwrap();
        limit(needed.parse().unwrap());
        let mut node = Node::new(4, SLOT);
        let card = node.endpoint.card().to_vec();
        let to = node.endpoint.target(&card).unwrap();
        node.connect(to);
    });
}
