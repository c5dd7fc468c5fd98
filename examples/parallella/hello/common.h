/* A named region, with a slot for each core of a group. */
#define REGION "greetings"
#define SLOT_SIZE 96
