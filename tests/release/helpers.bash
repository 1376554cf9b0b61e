# Shared by the tests of `make test-release`, which builds the archive and puts that build's flags in the environment.
load ../cli/helpers

export OMP_NUM_THREADS=1
unset MAKEFLAGS MAKELEVEL MFLAGS BUILD

# copy_sources FOLDER: the unpacked archive, already built.
copy_sources() {
    cp -a "$RN_BUILD/unpacked/." "$1"
}
