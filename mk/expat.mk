# Expat reads Bliss corpora.
$(eval $(call optional_library,expat,EXPAT,expat))
ifneq ($(filter expat,$(FEATURES)),)
RN_LDLIBS += $(shell $(PKG_CONFIG) --libs expat)
endif
DEBIAN_PACKAGES += libexpat1-dev
