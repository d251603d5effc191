/* The build system's version numbers, which nothing here reads. */
#define YAML_VERSION_MAJOR 0
#define YAML_VERSION_MINOR 0
#define YAML_VERSION_PATCH 0
#define YAML_VERSION_STRING ""
