target_sources(cofab_fabric PRIVATE
  directory.cpp
  directory_server.cpp
  gathering.cpp
  launcher_directory.cpp
  pmix_client.cpp
  pmix_directory.cpp
  rendezvous/conversation.cpp
  rendezvous/master.cpp
  rendezvous/meeting.cpp
  rendezvous/member.cpp
  rendezvous/variables.cpp)
