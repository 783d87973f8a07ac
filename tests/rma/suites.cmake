set(variant_host-attached ${variant_host} COFAB_TEST_ATTACH=1)

cofab_suite(rma/active ON ${every_path} host-attached)
cofab_suite(rma/passive ON ${every_path} host-attached)
cofab_suite(rma/endings ON ${every_path} host-attached)
cofab_suite(rma/model ON ${every_path} host-attached SLOW_ON host host-attached net)
