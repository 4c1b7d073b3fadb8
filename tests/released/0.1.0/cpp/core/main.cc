// Uses all that tensorwell::core 0.1.0 installed. It writes files in the current folder.

#include "parts.h"

int main() {
  released::UseValues();
  released::UseSpecs();
  released::UseGenerators();
  released::UseFiles();
  released::UseDatasets();
  released::UseTestHelpers();
}
