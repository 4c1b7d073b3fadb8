// Uses what the docs of 0.1.0 show of tensorwell::core. It writes files in the current folder.

#include "parts.h"

int main() {
  released::UseSpecs();
  released::UseGenerators();
  released::UseFiles();
  released::UseDatasets();
  released::UseTestHelpers();
}
