"""The test suite, with its oracle (`reference`) and its random models (`generate`)."""
