ackord_conformance::store_suite!(guarded: async {
    let shop = crate::fixture::Shop::new().await;
    (shop.store.clone(), shop)
});
