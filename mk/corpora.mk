# Expat reads Bliss corpora. libvorbis, which libsndfile uses too, is called directly for speed.
$(eval $(call optional_library,expat,EXPAT,expat))
$(eval $(call optional_library,vorbis,VORBIS,vorbis ogg))
CORPORA_PACKAGES := $(filter expat vorbis ogg,$(PACKAGES))
RN_LDLIBS += $(if $(CORPORA_PACKAGES),$(shell $(PKG_CONFIG) --libs $(CORPORA_PACKAGES)))
DEBIAN_PACKAGES += libexpat1-dev libvorbis-dev
