# Unit tests can make system calls fail: see tests/support/faults.h. The programs are linked as usual.
$(BUILD)/tests/unit/%: private RN_LDFLAGS += $(foreach name,write fsync linkat rename,-Wl,--wrap=$(name)) -Wl,-u,rn_fault_arm
